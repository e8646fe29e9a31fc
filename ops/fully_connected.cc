#include "ops/fully_connected.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class FullyConnectedProperty final : public BuiltinProperty<FullyConnectedParams> {
 public:
  using enum FullyConnectedParams::Input;

  std::vector<std::string> ListArguments() const override {
    if (params().no_bias) return {"data", "weight"};
    return {"data", "weight", "bias"};
  }

  bool InferShape(OperandShapes& shapes) const override {
    const int64_t units = params().num_hidden;
    if (!params().no_bias) AssignShape("bias", shapes.inputs[kBias], {units});
    Shape& data = shapes.inputs[kData];
    if (data.ndim() == 0) return false;

    const int last = data.ndim() - 1;
    const int64_t features = params().flatten ? data.Product(1, data.ndim()) : data[last];
    Shape& weight = shapes.inputs[kWeight];
    const int64_t expected = weight.ndim() == 2 ? weight[1] : 0;
    Require(expected == 0 || features == 0 || expected == features, "data of shape ", data, " has ",
            features, " features but weight of shape ", weight, " expects ", expected);
    AssignShape("weight", weight, {units, features});
    if (!params().flatten || last == 1) data[last] = weight[1];

    Shape output = params().flatten ? Shape{data[0], units} : data;
    output[output.ndim() - 1] = units;
    AssignShape("output", shapes.outputs[0], output);
    for (int axis = 0; axis + 1 < output.ndim(); ++axis) data[axis] = shapes.outputs[0][axis];
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    for (TensorSpec& input : choice.inputs) UseComputeType(choice, input);
    UseComputeType(choice, choice.outputs[0]);
  }

  Shape MultiplyAdds(const std::vector<TensorSpec>& inputs, const Shape& output) const override {
    return {output.size(), inputs[kWeight].shape[1]};
  }

  BackwardDependency DeclareBackwardDependency() const override {
    BackwardDependency needs{.output_grads = {0}, .inputs = {kData, kWeight}};
    if (params().relu) needs.outputs = {0};
    return needs;
  }

 private:
  void Complete(FullyConnectedParams& given) const override {
    Require(given.num_hidden > 0, "num_hidden is ", given.num_hidden, "; expected at least 1");
  }
};

}  // namespace

void RegisterFullyConnected(Registry& registry) {
  registry.Add<FullyConnectedProperty>({"FullyConnected"},
                                       "data times the transpose of weight, plus bias.");
  registry.Add<FullyConnectedProperty>({kFullyConnectedReluOp}, "", {.relu = true});
}

}  // namespace shoal
