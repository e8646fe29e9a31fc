#include "ops/copy.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class FlattenProperty final : public BuiltinProperty<CopyParams> {
 public:
  bool InferShape(OperandShapes& shapes) const override {
    const Shape& data = shapes.inputs[0];
    if (data.ndim() == 0) return false;
    AssignShape("output", shapes.outputs[0], {data[0], data.Product(1, data.ndim())});
    shapes.inputs[0][0] = shapes.outputs[0][0];
    return AllKnown(shapes);
  }
  void ChooseFormats(FormatChoice& choice) const override {
    choice.inputs[0].dtype = choice.outputs[0].dtype = choice.offered[0].dtype;
  }
  BackwardDependency DeclareBackwardDependency() const override { return {.output_grads = {0}}; }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{0, 0}}; }
  std::vector<InplacePair> BackwardInplaceOption() const override { return {{0, 0}}; }
};

class AdjustLossScaleProperty final : public BuiltinProperty<AdjustLossScaleParams> {
 public:
  std::vector<std::string> ListArguments() const override { return {}; }
  std::vector<std::string> ListOutputs() const override { return {}; }
  std::vector<std::string> ListAuxiliaryStates() const override { return {"loss_scale"}; }
  bool InferShape(OperandShapes& shapes) const override { return AllKnown(shapes); }
};

class ConvertProperty final : public BuiltinProperty<ConvertParams> {
 public:
  std::vector<std::string> ListAuxiliaryStates() const override {
    if (params().gradient == ConvertParams::Gradient::kAsItIs) return {};
    return {"loss_scale"};
  }
  bool InferShape(OperandShapes& shapes) const override {
    UnifyShapes("output", shapes.inputs[0], shapes.outputs[0]);
    return AllKnown(shapes);
  }
  BackwardDependency DeclareBackwardDependency() const override { return {.output_grads = {0}}; }
};

class ClearProperty final : public BuiltinProperty<ClearParams> {
 public:
  std::vector<std::string> ListArguments() const override { return {}; }
  bool InferShape(OperandShapes& shapes) const override { return AllKnown(shapes); }
};

}  // namespace

void RegisterCopy(Registry& registry) {
  registry.Add<FlattenProperty>({"Flatten", "flatten"}, "Joins all axes but the first.");
  registry.Add<ConvertProperty>({kConvertOp}, "");
  registry.Add<ConvertProperty>({kConvertScalingOp}, "", {ConvertParams::Gradient::kScaled});
  registry.Add<ConvertProperty>({kConvertUnscalingOp}, "", {ConvertParams::Gradient::kUnscaled});
  registry.Add<AdjustLossScaleProperty>({kAdjustLossScaleOp}, "");
  registry.Add<ClearProperty>({kClearOp}, "");
}

}  // namespace shoal
