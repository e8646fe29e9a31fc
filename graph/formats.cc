#include <map>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "graph/naming.h"
#include "graph/passes.h"
#include "ops/builtin_base.h"
#include "ops/copy.h"
#include "ops/loss_scale.h"

namespace shoal {
namespace {

// Appends an operator that copies `value` to a new one, stored as `spec`.
int AppendConversion(Graph& graph, int value, const TensorSpec& spec,
                     const char* type = kConvertOp) {
  const std::string name = graph.values[value].name;
  const Context ctx = graph.values[value].ctx;
  const int result = graph.AddValue({.name = name, .spec = spec, .ctx = ctx});
  Graph::Op op{.name = name,
               .type = "conversion of",
               .property = MakeProperty(type),
               .inputs = {value},
               .outputs = {result},
               .ctx = ctx};
  if (!op.property->ListAuxiliaryStates().empty()) op.aux_states = {graph.loss_scale.value_or(0)};
  graph.ops.push_back(std::move(op));
  return result;
}

// With float16, an operator that works in it takes and gives gradients multiplied by the loss
// scale, for all its operands. The conversions at the edge of such operators apply and undo that.
class FormatChooser {
 public:
  FormatChooser(Graph& graph, DType compute_type)
      : graph_(graph), compute_type_(compute_type), scaled_(graph.values.size()) {
    declared_.reserve(graph.values.size());
    for (const Graph::Value& value : graph.values) declared_.push_back(value.spec);
  }

  void Run() {
    std::vector<Graph::Op> ops = std::exchange(graph_.ops, {});
    graph_.ops.reserve(2 * ops.size());
    if (compute_type_ == DType::kFloat16) AppendLossScale();
    for (Graph::Op& op : ops) {
      Choose(op);
      graph_.ops.push_back(std::move(op));
    }
    for (int& output : graph_.outputs) output = StoredAs(output, declared_[output], false);
  }

 private:
  void AppendLossScale() {
    const Context ctx = graph_.values.front().ctx;  // With float16 there is only one.
    const int value = graph_.AddValue(
        {.name = "loss scale", .spec = {{sizeof(LossScale)}, DType::kUint8}, .ctx = ctx});
    graph_.loss_scale = value;
    graph_.ops.push_back({.name = "loss scale",
                          .type = "adjustment of",
                          .property = MakeProperty(kAdjustLossScaleOp),
                          .aux_states = {value},
                          .ctx = ctx});
  }

  void Choose(Graph::Op& op) {
    FormatChoice choice{.ctx = op.ctx,
                        .compute_type = op.ctx.is_gpu() ? compute_type_ : DType::kFloat32,
                        .offered = graph_.SpecsOf(op.inputs),
                        .outputs = graph_.SpecsOf(op.outputs)};
    for (const int input : op.inputs) choice.inputs.push_back(declared_[input]);
    if (const BuiltinBase* builtin = BuiltinBase::Of(*op.property)) {
      NamingOperator(op.type, op.name, [&] { builtin->ChooseFormats(choice); });
    }
    const bool scaled = graph_.loss_scale && choice.outputs[0].dtype == DType::kFloat16 &&
                        declared_[op.outputs[0]].dtype != DType::kFloat16;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      op.inputs[i] = StoredAs(op.inputs[i], choice.inputs[i], scaled);
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      graph_.values[op.outputs[i]].spec = choice.outputs[i];
      scaled_[op.outputs[i]] = scaled;
    }
  }

  int StoredAs(int value, const TensorSpec& spec, bool scaled) {
    const char* type = kConvertOp;
    if (scaled != scaled_[value] && declared_[value].dtype == DType::kFloat32) {
      type = scaled ? kConvertUnscalingOp : kConvertScalingOp;
    } else if (graph_.values[value].spec == spec) {
      return value;
    }
    const auto [found, is_new] =
        conversions_.try_emplace({value, spec.dtype, spec.channel_block, scaled});
    if (is_new) found->second = AppendConversion(graph_, value, spec, type);
    return found->second;
  }

  Graph& graph_;
  DType compute_type_;
  std::vector<TensorSpec> declared_;  // This and the next are by value, without the conversions'.
  std::vector<bool> scaled_;
  std::map<std::tuple<int, DType, int64_t, bool>, int> conversions_;
};

}  // namespace

void ChooseFormats(Graph& graph, DType compute_type) { FormatChooser(graph, compute_type).Run(); }

void SeparateOutputs(Graph& graph) {
  std::unordered_set<int> taken;
  for (int& output : graph.outputs) {
    if (graph.values[output].is_variable || !taken.insert(output).second) {
      output = AppendConversion(graph, output, TensorSpec(graph.values[output].spec));
    }
  }
}

}  // namespace shoal
