#include "ops/layer_norm.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class LayerNormProperty final : public BuiltinProperty<LayerNormParams> {
 public:
  using enum LayerNormParams::Input;
  using enum LayerNormParams::Output;

  std::vector<std::string> ListArguments() const override { return {"data", "gamma", "beta"}; }
  std::vector<std::string> ListOutputs() const override { return {"output", "mean", "std"}; }
  int NumVisibleOutputs() const override { return params().output_mean_var ? 3 : 1; }

  bool InferShape(OperandShapes& shapes) const override {
    Shape& data = shapes.inputs[kData];
    UnifyShapes("output", data, shapes.outputs[kOutput]);
    if (data.ndim() == 0) return false;
    const int axis = ResolveAxis("axis", params().axis, data);
    AssignShape("gamma", shapes.inputs[kGamma], {data[axis]});
    UnifyShapes("beta", shapes.inputs[kGamma], shapes.inputs[kBeta]);
    data[axis] = shapes.outputs[kOutput][axis] = shapes.inputs[kGamma][0];
    Shape moments = data;
    moments[axis] = 1;
    AssignShape("mean", shapes.outputs[kMean], moments);
    AssignShape("std", shapes.outputs[kStd], moments);
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    choice.inputs[kData].dtype = choice.outputs[kOutput].dtype = choice.offered[kData].dtype;
    choice.inputs[kGamma].dtype = choice.inputs[kBeta].dtype = DType::kFloat32;
    choice.outputs[kMean].dtype = choice.outputs[kStd].dtype = DType::kFloat32;
  }

  BackwardDependency DeclareBackwardDependency() const override {
    return {.output_grads = {kOutput}, .inputs = {kData, kGamma}, .outputs = {kMean, kStd}};
  }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{kData, kOutput}}; }
  std::vector<InplacePair> BackwardInplaceOption() const override { return {{kOutput, kData}}; }

 private:
  void Complete(LayerNormParams& given) const override {
    Require(given.eps >= 0, "eps is ", given.eps, "; expected 0 or more");
  }
};

}  // namespace

LayerNormGeometry::LayerNormGeometry(const LayerNormParams& params, const OperatorSetup& setup) {
  const Shape& data = setup.inputs[LayerNormParams::kData].shape;
  const int axis = ResolveAxis("axis", params.axis, data);
  channels = data[axis];
  rows = data.size() / channels;
  stride = data.Product(axis + 1, data.ndim());
}

void RegisterLayerNorm(Registry& registry) {
  registry.Add<LayerNormProperty>(
      {"LayerNorm"}, "Normalises along one axis, then scales by gamma and shifts by beta.");
}

}  // namespace shoal
