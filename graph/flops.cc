#include "graph/flops.h"

#include "graph/node.h"
#include "ops/dot.h"
#include "ops/params_of.h"
#include "ops/rnn.h"

namespace shoal {
namespace {

// The factors of the number of multiply-adds.
Shape FactorsOf(const Graph& graph, const Graph::Op& op) {
  const auto input = [&](int index) { return graph.values[op.inputs[index]].spec.shape; };
  const Shape& output = graph.values[op.outputs[0]].spec.shape;
  if (op.type == "Convolution" || op.type == "FullyConnected") {
    return {output.size(), input(1).size() / input(1)[0]};
  }
  if (op.type == "Deconvolution") return {input(0).size(), input(1).size() / input(1)[0]};
  if (op.type == "CausalAttention") return {output.size(), output[1] + 1};
  if (const auto* dot = ParamsOf<DotParams>(op.property.get())) {
    const Shape lhs = input(0);
    const int first = dot->batched ? lhs.ndim() - 2 : 0;
    return {output.size(), lhs[dot->transpose_a ? first : lhs.ndim() - 1]};
  }
  if (const auto* rnn = ParamsOf<RnnParams>(op.property.get())) {
    const int64_t gates = rnn->mode == RnnParams::Mode::kLstm  ? 4
                          : rnn->mode == RnnParams::Mode::kGru ? 3
                                                               : 1;
    const int64_t biases = 2 * gates * output[2] * rnn->num_layers;
    return {output[0], output[1], input(RnnParams::kParameters).size() - biases};
  }
  return {0};
}

}  // namespace

int64_t CountFlops(const Graph& graph, const Graph::Op& op) {
  return NamingOperator(op.type, op.name, [&] { return 2 * FactorsOf(graph, op).size(); });
}

}  // namespace shoal
