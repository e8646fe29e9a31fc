#include "ops/copy.h"
#include "ops/cuda/elementwise.cuh"
#include "ops/cuda/gpu_kernel.h"
#include "ops/loss_scale.h"

namespace shoal {
namespace {

using Gradient = ConvertParams::Gradient;

struct Rescale {
  Gradient how = Gradient::kAsItIs;
  LossScale* scale = nullptr;

  __device__ float operator()(float value) const {
    if (how == Gradient::kAsItIs) return value;
    if (how == Gradient::kScaled) return value * scale->Factor();
    if (blockIdx.x == 0 && threadIdx.x == 0) scale->used = 1;
    if (fabsf(value) < INFINITY) return value / scale->Factor();
    scale->overflowed = 1;
    return 0;
  }
};

// Transposes each (rows, columns) matrix of the source. A thread writes one element, and the
// caches serve its neighbours' scattered reads.
template <class Out, class In>
struct Transpose {
  Rescale rescale;
  Out* target;
  const In* source;
  int64_t rows;
  int64_t columns;

  __device__ void operator()(int64_t i) const {
    const int64_t row = i % rows;
    const int64_t column = i / rows % columns;
    const int64_t first = i - column * rows - row;
    target[i] =
        static_cast<Out>(rescale(static_cast<float>(source[first + row * columns + column])));
  }
};

void Convert(const RunContext& run, const Tensor& source, const Tensor& target, Rescale rescale) {
  const TensorSpec& from = *source.spec;
  const TensorSpec& to = *target.spec;
  const int64_t points = from.shape.Product(std::min(2, from.shape.ndim()), from.shape.ndim());
  const bool same_order = from.channel_block == to.channel_block || points == 1;
  if (same_order && from.dtype == to.dtype && rescale.how == Gradient::kAsItIs) {
    return CopyTensor(run, source, target);
  }
  gpu::WithFloatType(from.dtype, [&]<class In>(In) {
    gpu::WithFloatType(to.dtype, [&]<class Out>(Out) {
      if (same_order) {
        return gpu::MapElements(run, target.size(), rescale, target.data<Out>(), source.data<In>());
      }
      Transpose<Out, In> body{rescale, target.data<Out>(), source.data<In>(), from.shape[1],
                              points};
      if (from.channel_block > 1) std::swap(body.rows, body.columns);
      gpu::ForEach(run, target.size(), body);
    });
  });
}

// A GPU's values are in the declared layout or channels-last, and never in other blocks.
class ConvertGpu final : public GpuOperator {
 public:
  ConvertGpu(const ConvertParams& params, const OperatorSetup& setup) : gradient_(params.gradient) {
    if (setup.inputs[0] != setup.outputs[0]) FloatTypeOf(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Convert(context.run, args.inputs[0], args.outputs[0], {});
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    LossScale* scale = args.aux_states.empty() ? nullptr : args.aux_states[0].data<LossScale>();
    Convert(context.run, args.output_grads[0], args.input_grads[0], {gradient_, scale});
  }

 private:
  Gradient gradient_;
};

class CopyGpu final : public GpuOperator {
 public:
  CopyGpu(const CopyParams& /*params*/, const OperatorSetup& /*setup*/) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    CopyTensor(context.run, args.inputs[0], args.outputs[0]);
  }
  void Backward(const OpContext& context, const BackwardArgs& args) override {
    CopyTensor(context.run, args.output_grads[0], args.input_grads[0]);
  }
};

class ClearGpu final : public GpuOperator {
 public:
  ClearGpu(const ClearParams& /*params*/, const OperatorSetup& /*setup*/) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    gpu::Zero(args.outputs[0].memory, args.outputs[0].spec->size_bytes(), context.run.stream);
  }
  void Backward(const OpContext& /*context*/, const BackwardArgs& /*args*/) override {}
};

struct Adjust {
  LossScale* scale;
  __device__ void operator()(int64_t /*i*/) const { scale->Adjust(); }
};

class AdjustLossScaleGpu final : public GpuOperator {
 public:
  AdjustLossScaleGpu(const AdjustLossScaleParams& /*params*/, const OperatorSetup& /*setup*/) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    gpu::ForEach(context.run, 1, Adjust{args.aux_states[0].data<LossScale>()});
  }
  void Backward(const OpContext& /*context*/, const BackwardArgs& /*args*/) override {}
};

}  // namespace

void RegisterCopyGpu(Registry& registry) {
  registry.AddKernel<CopyParams, CopyGpu>(DeviceType::kGpu);
  registry.AddKernel<ConvertParams, ConvertGpu>(DeviceType::kGpu);
  registry.AddKernel<ClearParams, ClearGpu>(DeviceType::kGpu);
  registry.AddKernel<AdjustLossScaleParams, AdjustLossScaleGpu>(DeviceType::kGpu);
}

}  // namespace shoal
