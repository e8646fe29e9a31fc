#include "ops/concat.h"

#include <algorithm>

#include "ops/builtin_property.h"
#include "ops/input_count.h"

namespace shoal {
namespace {

bool IsChannelsLast(const TensorSpec& spec) {
  return spec.shape.ndim() > 2 && spec.channel_block == spec.shape[1];
}

class ConcatProperty : public BuiltinProperty<ConcatParams> {
 public:
  std::string InputCountSetting() const override { return "num_args"; }
  std::vector<std::string> ListArguments() const override {
    std::vector<std::string> names(params().num_args);
    for (size_t i = 0; i < names.size(); ++i) names[i] = "arg" + std::to_string(i);
    return names;
  }

  bool InferShape(OperandShapes& shapes) const override {
    // All agree on the other axes. Along `dim`, one unknown extent follows from the rest.
    Shape common;
    int axis = 0;
    const auto merge = [&](const std::string& name, Shape shape) {
      if (shape.ndim() == 0) return;
      axis = ResolveAxis("dim", params().dim, shape);
      Shape expected = common;
      if (expected.ndim() == shape.ndim()) expected[axis] = shape[axis];
      AssignShape(name, shape, expected);
      common = shape;
      common[axis] = 0;
    };
    for (size_t i = 0; i < shapes.inputs.size(); ++i) {
      merge("arg" + std::to_string(i), shapes.inputs[i]);
    }
    Shape& output = shapes.outputs[0];
    merge("output", output);
    if (common.ndim() == 0) return false;

    AssignShape("output", output, common);
    int64_t total = 0;
    std::vector<Shape*> unknown;
    for (Shape& input : shapes.inputs) {
      AssignShape("an input", input, common);
      total += input[axis];
      if (input[axis] == 0) unknown.push_back(&input);
    }
    if (unknown.empty()) {
      common[axis] = total;
      AssignShape("output", output, common);
    } else if (unknown.size() == 1 && output[axis] > 0) {
      Require(output[axis] > total, "output has shape ", output,
              ", which leaves no room for all inputs");
      (*unknown[0])[axis] = output[axis] - total;
    }
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    const std::vector<TensorSpec>& offered = choice.offered;
    TensorSpec& output = choice.outputs[0];
    output.dtype = offered[0].dtype;
    for (TensorSpec& input : choice.inputs) input.dtype = output.dtype;
    if (ResolveAxis("dim", params().dim, output.shape) != 1) return;

    const int64_t block = offered[0].channel_block;
    const auto has_block = [block](const TensorSpec& spec) { return spec.channel_block == block; };
    if (!choice.ctx.is_gpu() && !IsChannelsLast(offered[0]) &&
        std::all_of(offered.begin(), offered.end(), has_block)) {
      output.channel_block = block;
      for (TensorSpec& input : choice.inputs) input.channel_block = block;
    } else if (output.shape.ndim() > 2 &&
               std::any_of(offered.begin(), offered.end(),
                           [](const TensorSpec& spec) { return spec.channel_block > 1; })) {
      output.channel_block = output.shape[1];
      for (TensorSpec& input : choice.inputs) input.channel_block = input.shape[1];
    }
  }

  BackwardDependency DeclareBackwardDependency() const override { return {.output_grads = {0}}; }

 private:
  void Complete(ConcatParams& given) const override { RequireInputCount(given.num_args); }
};

// Gluon joins a recurrent layer's weights with it. Only the first layer's input weights can be
// unknown, and those of both directions are alike.
class RnnParamConcatProperty final : public ConcatProperty {
 public:
  bool InferShape(OperandShapes& shapes) const override {
    if (ConcatProperty::InferShape(shapes)) return true;
    const Shape& output = shapes.outputs[0];
    if (!output.known()) return false;
    const int axis = ResolveAxis("dim", params().dim, output);
    int64_t rest = output[axis];
    std::vector<Shape*> unknown;
    for (Shape& input : shapes.inputs) {
      rest -= input[axis];
      if (input[axis] == 0) unknown.push_back(&input);
    }
    if (unknown.size() != 2 || rest <= 0 || rest % 2 != 0) return false;
    for (Shape* input : unknown) (*input)[axis] = rest / 2;
    return true;
  }
};

}  // namespace

ConcatRows::ConcatRows(const ConcatParams& params, const OperatorSetup& setup) {
  const TensorSpec& output = setup.outputs[0];
  const int axis = ResolveAxis("dim", params.dim, output.shape);
  rows = output.channel_block > 1 && IsChannelsLast(output) ? output.shape.size() / output.shape[1]
                                                            : output.shape.Product(0, axis);
  for (const TensorSpec& input : setup.inputs) input_row_bytes.push_back(input.size_bytes() / rows);
  output_row_bytes = output.size_bytes() / rows;
}

void RegisterConcat(Registry& registry) {
  registry.Add<ConcatProperty>({"Concat", "concat"}, "Joins arrays along an axis.");
  registry.Add<RnnParamConcatProperty>({"_rnn_param_concat"},
                                       "Concat, for the weights of Gluon's recurrent layers.");
}

}  // namespace shoal
