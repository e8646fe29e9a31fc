#include "ops/batch_norm.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class BatchNormProperty final : public BuiltinProperty<BatchNormParams> {
 public:
  using enum BatchNormParams::Input;
  using enum BatchNormParams::Output;

  std::vector<std::string> ListArguments() const override {
    if (params().residual) return {"data", "gamma", "beta", "residual"};
    return {"data", "gamma", "beta"};
  }
  std::vector<std::string> ListOutputs() const override { return {"output", "mean", "var"}; }
  std::vector<std::string> ListAuxiliaryStates() const override {
    return {"moving_mean", "moving_var"};
  }
  int NumVisibleOutputs() const override { return params().output_mean_var ? 3 : 1; }

  bool InferShape(OperandShapes& shapes) const override {
    Shape& data = shapes.inputs[kData];
    UnifyShapes("output", data, shapes.outputs[kOutput]);
    if (params().residual) AssignShape("residual", shapes.inputs[kResidual], data);
    if (data.ndim() == 0) return false;
    const Shape channels = {data[ResolveAxis("axis", params().axis, data)]};
    AssignShape("gamma", shapes.inputs[kGamma], channels);
    AssignShape("beta", shapes.inputs[kBeta], channels);
    AssignShape("mean", shapes.outputs[kMean], channels);
    AssignShape("var", shapes.outputs[kInverseStd], channels);
    AssignShape("moving_mean", shapes.aux_states[0], channels);
    AssignShape("moving_var", shapes.aux_states[1], channels);
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    if (ResolveAxis("axis", params().axis, choice.inputs[kData].shape) != 1) return;
    FollowOffer(choice, kData, {kData}, {kOutput});
    if (params().residual) FollowOffer(choice, kData, {kResidual}, {});
  }

  BackwardDependency DeclareBackwardDependency() const override {
    BackwardDependency needs{.output_grads = {kOutput},
                             .inputs = {kData, kGamma, kBeta},
                             .outputs = {kMean, kInverseStd}};
    // Without a residual, where ReLU cut off follows from the data.
    if (params().residual) needs.outputs.push_back(kOutput);
    return needs;
  }

  std::vector<InplacePair> ForwardInplaceOption() const override {
    if (params().residual) return {{kData, kOutput}, {kResidual, kOutput}};
    return {{kData, kOutput}};
  }
  std::vector<InplacePair> BackwardInplaceOption() const override { return {{kOutput, kData}}; }

 private:
  void Complete(BatchNormParams& given) const override {
    Require(given.eps >= 0, "eps is ", given.eps, "; expected 0 or more");
    Require(given.momentum >= 0 && given.momentum <= 1, "momentum is ", given.momentum,
            "; expected 0 to 1");
  }
};

}  // namespace

BatchNormGeometry::BatchNormGeometry(const BatchNormParams& params, const TensorSpec& data) {
  const int axis = ResolveAxis("axis", params.axis, data.shape);
  outer = data.shape.Product(0, axis);
  channels = data.shape[axis];
  rows = data.shape.Product(axis + 1, data.shape.ndim());
  lanes = rows == 1 ? channels : data.channel_block;
  if (lanes == channels) rows *= std::exchange(outer, 1);
}

void RegisterBatchNorm(Registry& registry) {
  registry.Add<BatchNormProperty>({"BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm"},
                                  "Normalises each channel by the batch's statistics in training, "
                                  "and by moving ones otherwise.");
  registry.Add<BatchNormProperty>({kBatchNormReluOp}, "", {.relu = true});
  registry.Add<BatchNormProperty>({kBatchNormAddReluOp}, "", {.relu = true, .residual = true});
}

}  // namespace shoal
