#include "ops/cuda/elementwise.cuh"
#include "ops/cuda/gpu_kernel.h"
#include "ops/elementwise_add.h"

namespace shoal {
namespace {

struct Plus {
  __device__ float operator()(float a, float b) const { return a + b; }
};

class ElementwiseAddGpu final : public GpuOperator {
 public:
  ElementwiseAddGpu(const ElementwiseAddParams& /*params*/, const OperatorSetup& setup)
      : dtype_(FloatTypeOf(setup.inputs[0])) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Add(context.run, args.inputs[0], args.inputs[1], args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    for (const Tensor& gradient : args.input_grads) {
      if (gradient.request == OpRequest::kAdd) {
        Add(context.run, gradient, args.output_grads[0], gradient);
      } else if (gradient.wanted()) {
        CopyTensor(context.run, args.output_grads[0], gradient);
      }
    }
  }

  bool AddsGradient(int /*input*/) const override { return true; }

 private:
  void Add(const RunContext& run, const Tensor& a, const Tensor& b, const Tensor& sum) const {
    gpu::WithFloatType(dtype_, [&]<class T>(T) {
      gpu::MapElements(run, sum.size(), Plus{}, sum.data<T>(), a.data<T>(), b.data<T>());
    });
  }

  DType dtype_;
};

}  // namespace

void RegisterElementwiseAddGpu(Registry& registry) {
  registry.AddKernel<ElementwiseAddParams, ElementwiseAddGpu>(DeviceType::kGpu);
}

}  // namespace shoal
