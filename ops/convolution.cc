#include "ops/convolution.h"

#include "ops/builtin_property.h"
#include "ops/window.h"

namespace shoal {
namespace {

class ConvolutionProperty final : public BuiltinProperty<ConvolutionParams> {
 public:
  using enum ConvolutionParams::Input;

  std::vector<std::string> ListArguments() const override {
    if (params().no_bias) return {"data", "weight"};
    return {"data", "weight", "bias"};
  }

  bool InferShape(OperandShapes& shapes) const override {
    const ConvolutionParams& conv = params();
    if (!conv.no_bias) AssignShape("bias", shapes.inputs[kBias], {conv.num_filter});
    Shape& data = shapes.inputs[kData];
    if (data.ndim() == 0) return false;
    RequireAxesOfKernel(data, conv.kernel);
    InferWeight(data, shapes.inputs[kWeight]);

    Shape output = data;
    output[1] = conv.num_filter;
    for (int axis = 0; axis < conv.kernel.ndim(); ++axis) {
      if (data[axis + 2] == 0) continue;
      const int64_t padded = data[axis + 2] + 2 * conv.pad[axis];
      const int64_t span = (conv.kernel[axis] - 1) * conv.dilate[axis] + 1;
      Require(span <= padded, "kernel ", conv.kernel, " does not fit in data of shape ", data,
              " with pad ", conv.pad, " and dilate ", conv.dilate);
      output[axis + 2] = (padded - span) / conv.stride[axis] + 1;
    }
    AssignShape("output", shapes.outputs[0], output);
    data[0] = shapes.outputs[0][0];
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    if (!choice.ctx.is_gpu()) return ChooseCpuConvolutionFormats(params(), choice);
    // Tensor cores want the channels innermost. The bias is added in float32.
    for (TensorSpec* spec : {&choice.inputs[kData], &choice.inputs[kWeight], &choice.outputs[0]}) {
      UseComputeType(choice, *spec);
      spec->channel_block = spec->shape[1];
    }
  }

  Shape MultiplyAdds(const std::vector<TensorSpec>& inputs, const Shape& output) const override {
    const Shape& weight = inputs[kWeight].shape;
    return {output.size(), weight.size() / weight[0]};
  }

  BackwardDependency DeclareBackwardDependency() const override {
    return {.output_grads = {0}, .inputs = {kData, kWeight}};
  }

 private:
  void Complete(ConvolutionParams& given) const override {
    const int axes = given.kernel.ndim();
    Require(axes >= 1 && axes <= 3, "kernel is ", given.kernel, "; expected 1 to 3 axes");
    CompleteWindowSetting("kernel", given.kernel, axes, 1, 1);
    CompleteWindowSetting("stride", given.stride, axes, 1, 1);
    CompleteWindowSetting("dilate", given.dilate, axes, 1, 1);
    CompleteWindowSetting("pad", given.pad, axes, 0, 0);
    RequireChannelsFirst(given.layout);
    RequireFiltersInGroups(given.num_filter, given.num_group);
  }

  void InferWeight(Shape& data, Shape& weight) const {
    const int64_t groups = params().num_group;
    RequireChannelsInGroups(data[1], groups);
    if (weight.ndim() == data.ndim() && weight[1] > 0) {
      const int64_t expected = Shape{weight[1], groups}.size();
      Require(data[1] == 0 || data[1] == expected, "data has ", data[1],
              " channels but weight expects ", expected, "; check num_group");
      data[1] = expected;
    }
    std::vector<int64_t> dims = {params().num_filter, data[1] / groups};
    for (const int64_t extent : params().kernel.dims()) dims.push_back(extent);
    AssignShape("weight", weight, Shape(dims));
  }
};

}  // namespace

void RegisterConvolution(Registry& registry) {
  registry.Add<ConvolutionProperty>(
      {"Convolution", "Convolution_v1"},
      "Convolution over 1 to 3 axes, which may be grouped, depthwise or dilated.");
}

}  // namespace shoal
