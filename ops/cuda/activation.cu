#include "ops/activation.h"
#include "ops/cuda/elementwise.cuh"
#include "ops/cuda/gpu_kernel.h"

namespace shoal {
namespace {

template <class Function>
struct Activate {
  __device__ float operator()(float x) const { return Function::Value(x); }
};

template <class Function>
struct Differentiate {
  __device__ float operator()(float dy, float y) const { return dy * Function::Slope(y); }
};

class ActivationGpu final : public GpuOperator {
 public:
  ActivationGpu(const ActivationParams& params, const OperatorSetup& setup)
      : type_(params.act_type), dtype_(FloatTypeOf(setup.inputs[0])) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Tensor& y = args.outputs[0];
    WithActivation(type_, [&]<class Function>(Function) {
      gpu::WithFloatType(dtype_, [&]<class T>(T) {
        gpu::MapElements(context.run, y.size(), Activate<Function>{}, y.data<T>(),
                         args.inputs[0].data<T>());
      });
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Tensor& dx = args.input_grads[0];
    WithActivation(type_, [&]<class Function>(Function) {
      gpu::WithFloatType(dtype_, [&]<class T>(T) {
        gpu::MapElements(context.run, dx.size(), Differentiate<Function>{}, dx.data<T>(),
                         args.output_grads[0].data<T>(), args.outputs[0].data<T>());
      });
    });
  }

 private:
  ActivationParams::Type type_;
  DType dtype_;
};

}  // namespace

void RegisterActivationGpu(Registry& registry) {
  registry.AddKernel<ActivationParams, ActivationGpu>(DeviceType::kGpu);
}

}  // namespace shoal
