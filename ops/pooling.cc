#include "ops/pooling.h"

#include <array>

#include "ops/builtin_property.h"
#include "ops/window.h"

namespace shoal {
namespace {

class PoolingProperty final : public BuiltinProperty<PoolingParams> {
 public:
  std::vector<std::string> ListOutputs() const override {
    if (is_max()) return {"output", "taps"};
    return {"output"};
  }
  int NumVisibleOutputs() const override { return 1; }

  bool InferShape(OperandShapes& shapes) const override {
    Shape& data = shapes.inputs[0];
    if (data.ndim() == 0) return false;
    Require(data.ndim() >= 3 && data.ndim() <= 5, "data has shape ", data,
            "; expected batch, channels and 1 to 3 spatial axes");
    Require(params().global_pool || data.ndim() == params().kernel.ndim() + 2, "data has shape ",
            data, " but kernel ", params().kernel, " needs ", params().kernel.ndim() + 2, " axes");
    Shape output = data;
    for (int axis = 2; axis < data.ndim(); ++axis) output[axis] = OutputExtent(data, axis - 2);
    for (Shape& each : shapes.outputs) AssignShape("output", each, output);
    for (const int axis : {0, 1}) data[axis] = shapes.outputs[0][axis];
    return AllKnown(shapes);
  }

  bool InferType(OperandTypes& types) const override {
    if (is_max()) {
      const bool small = !params().global_pool && params().kernel.size() < UINT8_MAX;
      types.outputs[1] = small ? DType::kUint8 : DType::kInt32;
    }
    return UnifyTypes({&types.inputs[0], &types.outputs[0]});
  }

  void ChooseFormats(FormatChoice& choice) const override {
    FollowOffer(choice, 0, {0}, {0});
    choice.outputs.back().channel_block = choice.outputs[0].channel_block;
  }

  BackwardDependency DeclareBackwardDependency() const override {
    if (is_max()) return {.output_grads = {0}, .outputs = {1}};
    if (params().pool_type != PoolingParams::Type::kLp) return {.output_grads = {0}};
    return {.output_grads = {0}, .inputs = {0}, .outputs = {0}};
  }

 private:
  bool is_max() const { return params().pool_type == PoolingParams::Type::kMax; }

  void Complete(PoolingParams& given) const override {
    RequireChannelsFirst(given.layout);
    Require(
        given.pool_type != PoolingParams::Type::kLp || (given.p_value >= 1 && given.p_value <= 3),
        "pool_type lp needs a p_value of 1, 2 or 3");
    if (given.global_pool) return;
    const int axes = given.kernel.ndim();
    Require(axes >= 1 && axes <= 3, "kernel is ", given.kernel,
            "; expected 1 to 3 axes, or global_pool");
    CompleteWindowSetting("kernel", given.kernel, axes, 1, 1);
    CompleteWindowSetting("stride", given.stride, axes, 1, 1);
    CompleteWindowSetting("pad", given.pad, axes, 0, 0);
    Require(given.pooling_convention != PoolingParams::Convention::kSame ||
                (axes == 1 && given.pool_type == PoolingParams::Type::kMax && given.pad[0] == 0),
            "pooling_convention same is only for max pooling over one axis without pad");
  }

  int64_t OutputExtent(const Shape& data, int axis) const {
    const PoolingParams& pool = params();
    if (pool.global_pool) return 1;
    if (data[axis + 2] == 0) return 0;
    const int64_t padded = data[axis + 2] + 2 * pool.pad[axis];
    const int64_t stride = pool.stride[axis];
    if (pool.pooling_convention == PoolingParams::Convention::kSame) {
      return (padded + stride - 1) / stride;
    }
    Require(pool.kernel[axis] <= padded, "kernel ", pool.kernel, " does not fit in data of shape ",
            data, " with pad ", pool.pad);
    const bool round_up = pool.pooling_convention == PoolingParams::Convention::kFull;
    return (padded - pool.kernel[axis] + (round_up ? stride - 1 : 0)) / stride + 1;
  }
};

}  // namespace

PoolingGeometry::PoolingGeometry(const PoolingParams& params, const OperatorSetup& setup)
    : lanes(setup.inputs[0].channel_block) {
  const Shape& data = setup.inputs[0].shape;
  planes = data[0] * data[1] / lanes;
  const std::array axes = {&depth, &height, &width};
  const int count = data.ndim() - 2;
  for (int i = 0; i < count; ++i) {
    PoolingAxis& axis = *axes.at(3 - count + i);
    axis.input = data[i + 2];
    axis.output = setup.outputs[0].shape[i + 2];
    axis.kernel = params.global_pool ? axis.input : params.kernel[i];
    if (params.global_pool) continue;
    axis.stride = params.stride[i];
    axis.pad = params.pad[i];
  }
}

void RegisterPooling(Registry& registry) {
  registry.Add<PoolingProperty>({"Pooling", "Pooling_v1"}, "Reduces windows over 1 to 3 axes.");
  registry.Add<PoolingProperty>({kReluMaxPoolingOp}, "", {.relu = true});
}

}  // namespace shoal
