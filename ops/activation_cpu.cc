#include "ops/activation.h"
#include "ops/cpu_kernel.h"

namespace shoal {
namespace {

class ActivationCpu final : public Operator {
 public:
  ActivationCpu(const ActivationParams& params, const OperatorSetup& setup)
      : type_(params.act_type) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    WithActivation(type_, [&]<class Function>(Function) {
      ParallelElements(args.inputs[0].size(), [=](int64_t i) { y[i] = Function::Value(x[i]); });
    });
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    const float* dy = args.output_grads[0].data();
    const float* y = args.outputs[0].data();
    WithActivation(type_, [&]<class Function>(Function) {
      StoreElements(args.input_grads[0], [=](int64_t i) { return dy[i] * Function::Slope(y[i]); });
    });
  }

  bool AddsGradient(int /*input*/) const override { return true; }

 private:
  ActivationParams::Type type_;
};

}  // namespace

void RegisterActivationCpu(Registry& registry) {
  registry.AddKernel<ActivationParams, ActivationCpu>(DeviceType::kCpu);
}

}  // namespace shoal
