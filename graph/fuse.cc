#include <algorithm>

#include "graph/passes.h"
#include "ops/activation.h"
#include "ops/batch_norm.h"
#include "ops/elementwise_add.h"
#include "ops/fully_connected.h"
#include "ops/params_of.h"
#include "ops/pooling.h"
#include "ops/rnn.h"

namespace shoal {
namespace {

template <class Params>
const Params* ParamsOf(const Graph::Op* op) {
  return op == nullptr ? nullptr : shoal::ParamsOf<Params>(op->property.get());
}

bool IsRelu(const Graph::Op* op) {
  const auto* activation = ParamsOf<ActivationParams>(op);
  return activation != nullptr && activation->act_type == ActivationParams::Type::kRelu;
}

// A fused operator takes the place of the last that it replaces, where all its inputs are ready.
class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph), producers_(graph.values.size()), uses_(graph.values.size()) {
    for (Graph::Op& op : graph.ops) {
      for (const int value : op.inputs) ++uses_[value];
      for (const int value : op.outputs) producers_[value] = &op;
    }
    for (const int value : graph.outputs) ++uses_[value];
  }

  void Run() {
    // First, because then nothing as large as the pooling's input is kept for Backward.
    for (Graph::Op& op : graph_.ops) FuseReluIntoPooling(op);
    for (Graph::Op& op : graph_.ops) {
      if (IsRelu(&op)) FuseIntoProducer(op);
      if (ParamsOf<RnnParams>(&op) != nullptr) FuseEmbeddingIntoRnn(op);
    }
    std::erase_if(graph_.ops, [](const Graph::Op& op) { return op.property == nullptr; });
  }

 private:
  // The operator that makes `value`, if nothing else uses any of its outputs.
  Graph::Op* SoleSource(int value) const {
    Graph::Op* source = producers_[value];
    if (source == nullptr || source->outputs[0] != value) return nullptr;
    int uses = 0;
    for (const int output : source->outputs) uses += uses_[output];
    return uses == 1 ? source : nullptr;
  }

  void FuseReluIntoPooling(Graph::Op& op) {
    const auto* pooling = ParamsOf<PoolingParams>(&op);
    if (pooling == nullptr || pooling->pool_type != PoolingParams::Type::kMax) return;
    Graph::Op* relu = SoleSource(op.inputs[0]);
    if (!IsRelu(relu)) return;
    op.property = MakeProperty(kReluMaxPoolingOp, op.property->GetParams());
    op.inputs = relu->inputs;
    relu->property = nullptr;
  }

  // Pays if each token comes twice on average, as characters do.
  void FuseEmbeddingIntoRnn(Graph::Op& rnn) {
    Graph::Op* embedding = SoleSource(rnn.inputs[RnnParams::kData]);
    if (embedding == nullptr || embedding->type != "Embedding" || rnn.ctx.is_gpu()) return;
    const int tokens = embedding->inputs[0];
    const int table = embedding->inputs[1];
    const int64_t vocabulary = graph_.values[table].spec.shape[0];
    if (2 * vocabulary > graph_.values[tokens].spec.shape.size()) return;
    rnn.property = MakeProperty(kEmbeddingRnnOp, rnn.property->GetParams());
    rnn.inputs[RnnParams::kData] = tokens;
    rnn.inputs.push_back(table);
    embedding->property = nullptr;
  }

  void FuseIntoProducer(Graph::Op& relu) {
    Graph::Op* source = SoleSource(relu.inputs[0]);
    if (IsUnfused<FullyConnectedParams>(source)) {
      Replace(relu, *source, kFullyConnectedReluOp);
    } else if (IsUnfused<BatchNormParams>(source)) {
      Replace(relu, *source, kBatchNormReluOp);
    } else if (ParamsOf<ElementwiseAddParams>(source) != nullptr) {
      for (const int side : {0, 1}) {
        Graph::Op* norm = SoleSource(source->inputs[side]);
        if (!IsUnfused<BatchNormParams>(norm)) continue;
        norm->inputs.push_back(source->inputs[1 - side]);
        source->property = nullptr;
        Replace(relu, *norm, kBatchNormAddReluOp);
        return;
      }
    }
  }

  template <class Params>
  static bool IsUnfused(const Graph::Op* op) {
    const auto* params = ParamsOf<Params>(op);
    return params != nullptr && !params->relu;
  }

  static void Replace(Graph::Op& last, Graph::Op& first, const char* fused_type) {
    first.outputs[0] = last.outputs[0];
    last = first;
    last.property = MakeProperty(fused_type, first.property->GetParams());
    first.property = nullptr;
  }

  Graph& graph_;
  std::vector<Graph::Op*> producers_;
  std::vector<int> uses_;
};

}  // namespace

void Fuse(Graph& graph) { Fuser(graph).Run(); }

}  // namespace shoal
