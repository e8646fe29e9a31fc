#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/packs.cuh"
#include "ops/dropout.h"

namespace shoal {
namespace {

struct Draw {
  DropoutMask mask;
  const StepState* state;
  uint32_t node;
  uint8_t* kept;

  __device__ void operator()(int64_t block) const { mask.DrawBlock(*state, node, block, kept); }
};

// Width is 1 if the mask is shared.
template <class T, int Width>
struct Drop {
  DropoutMask mask;
  const T* in;
  const uint8_t* kept;
  T* out;
  float scale;

  __device__ void operator()(int64_t index) const {
    const int64_t i = index * Width;
    const auto keeps = gpu::Load<Width>(kept + (Width == 1 && mask.shared ? mask.IndexFor(i) : i));
    auto values = gpu::Load<Width>(in + i);
    for (int lane = 0; lane < Width; ++lane) values.Set(lane, values[lane] * (keeps[lane] * scale));
    gpu::Store(out + i, values);
  }
};

class DropoutGpu final : public GpuOperator {
 public:
  DropoutGpu(const DropoutParams& params, const OperatorSetup& setup)
      : params_(params), mask_(params, setup), dtype_(FloatTypeOf(setup.inputs[0])) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    if (params_.Drops(context.is_train)) {
      gpu::ForEach(context.run, mask_.blocks(),
                   Draw{mask_, context.step, context.node, args.outputs[1].data<uint8_t>()});
    }
    Apply(context, args.inputs[0], args.outputs[1], args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    Apply(context, args.output_grads[0], args.outputs[1], args.input_grads[0]);
  }

 private:
  void Apply(const OpContext& context, const Tensor& source, const Tensor& mask,
             const Tensor& target) const {
    if (!params_.Drops(context.is_train)) return CopyTensor(context.run, source, target);
    gpu::WithPack(dtype_, mask_.shared ? 1 : target.size(),
                  {source.memory, mask.memory, target.memory},
                  [&]<class T, int Width>(gpu::Pack<T, Width>) {
                    gpu::ForEach(context.run, target.size() / Width,
                                 Drop<T, Width>{mask_, source.data<T>(), mask.data<uint8_t>(),
                                                target.data<T>(), params_.KeptScale()});
                  });
  }

  DropoutParams params_;
  DropoutMask mask_;
  DType dtype_;
};

}  // namespace

void RegisterDropoutGpu(Registry& registry) {
  registry.AddKernel<DropoutParams, DropoutGpu>(DeviceType::kGpu);
}

}  // namespace shoal
