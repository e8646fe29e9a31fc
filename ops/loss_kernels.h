#pragma once

#include "ops/loss.h"
#include "ops/portable.h"

namespace shoal {

template <class Device>
class RegressionKernel final : public PortableKernel<Device> {
 public:
  RegressionKernel(const RegressionPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    if (plan_.kind != RegressionPlan::Kind::kLogistic) {
      return Device::Copy(context.run, args.inputs[0], args.outputs[0]);
    }
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    Device::ForEach(context.run, args.outputs[0].size(), 4,
                    [=] SHOAL_KERNEL(int64_t i) { y[i] = 1 / (1 + expf(-x[i])); });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads.subspan(1));
    const RegressionPlan plan = plan_;
    const float* label = args.inputs[1].data();
    const float* y = args.outputs[0].data();
    float* dx = args.input_grads[0].data();
    Device::ForEach(
        context.run, dx != nullptr ? args.outputs[0].size() : 0, 1, [=] SHOAL_KERNEL(int64_t i) {
          const float error = y[i] - label[i];
          // As in MXNet, an absolute error of 0 has the slope -1.
          dx[i] =
              plan.scale *
              (plan.kind != RegressionPlan::Kind::kAbsolute ? error : (error > 0 ? 1.0F : -1.0F));
        });
  }

 private:
  RegressionPlan plan_;
};

struct CountsAbove {
  SHOAL_KERNEL float operator()(At at) const { return values[at.b] > threshold ? 1 : 0; }
  const float* values;
  float threshold;
};

template <class Device>
class ConstantGradientKernel final : public PortableKernel<Device> {
 public:
  ConstantGradientKernel(const ConstantGradientPlan& plan, const OperatorSetup& setup)
      : plan_(plan) {
    const Shape& data = setup.inputs[0].shape;
    if (plan.scale != 0) RequireFloats(setup.inputs[0]);
    if (plan.counts_valid) counting_ = Folding({Strided({1}).Broadcast(data), Strided(data)});
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Device::Copy(context.run, args.inputs[0], args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float scale = plan_.scale;
    if (scale == 0) return this->ZeroGradients(context, args.input_grads);
    float* valid = nullptr;
    if (plan_.counts_valid) {
      valid = reinterpret_cast<float*>(context.workspace + counting_.workspace_bytes());
      Fold<Device>(context, counting_, {}, valid,
                   CountsAbove{args.outputs[0].data(), plan_.threshold});
    }
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, args.input_grads[0].size(), 1, [=] SHOAL_KERNEL(int64_t i) {
      dx[i] = valid != nullptr ? scale / fmaxf(*valid, 1) : scale;
    });
  }

  int64_t BackwardWorkspaceBytes() const override {
    return plan_.counts_valid ? counting_.workspace_bytes() + 4 : 0;
  }

 private:
  ConstantGradientPlan plan_;
  Folding counting_;
};

template <class Device>
void AddLossKernels(Registry& registry) {
  registry.AddKernel<RegressionPlan, RegressionKernel<Device>>(Device::kType);
  registry.AddKernel<ConstantGradientPlan, ConstantGradientKernel<Device>>(Device::kType);
}

}  // namespace shoal
