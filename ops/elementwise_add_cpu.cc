#include "ops/cpu_kernel.h"
#include "ops/elementwise_add.h"

namespace shoal {
namespace {

class ElementwiseAddCpu final : public Operator {
 public:
  ElementwiseAddCpu(const ElementwiseAddParams& /*params*/, const OperatorSetup& setup) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    const float* lhs = args.inputs[0].data();
    const float* rhs = args.inputs[1].data();
    float* sum = args.outputs[0].data();
    ParallelElements(args.outputs[0].size(), [=](int64_t i) { sum[i] = lhs[i] + rhs[i]; });
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    const float* dy = args.output_grads[0].data();
    for (const Tensor& gradient : args.input_grads) {
      if (gradient.data() != dy) StoreElements(gradient, [=](int64_t i) { return dy[i]; });
    }
  }

  bool AddsGradient(int /*input*/) const override { return true; }
};

}  // namespace

void RegisterElementwiseAddCpu(Registry& registry) {
  registry.AddKernel<ElementwiseAddParams, ElementwiseAddCpu>(DeviceType::kCpu);
}

}  // namespace shoal
