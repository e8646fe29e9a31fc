#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/warp_rows.cuh"
#include "ops/softmax_output.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

using gpu::kBlockThreads;
using gpu::kWarpRows;
using gpu::kWarpThreads;

// `output` may be `data`.
struct Softmax {
  SoftmaxOutputGeometry geometry;
  const float* data;
  float* output;

  __device__ void operator()(int64_t row) const {
    const int64_t begin = threadIdx.x * geometry.inner;
    const int64_t end = geometry.classes * geometry.inner;
    const int64_t stride = kWarpThreads * geometry.inner;
    const float* x = data + geometry.FirstClassOf(row);
    float* p = output + geometry.FirstClassOf(row);
    float largest = -INFINITY;
    for (int64_t i = begin; i < end; i += stride) largest = fmaxf(largest, x[i]);
    largest = gpu::LargestOfRow(largest);
    float sum = 0;
    for (int64_t i = begin; i < end; i += stride) sum += expf(x[i] - largest);
    sum = gpu::SumOfRow(sum);
    for (int64_t i = begin; i < end; i += stride) p[i] = expf(x[i] - largest) / sum;
  }
};

// For one block.
__global__ void __launch_bounds__(kBlockThreads)
    CountValidKernel(SoftmaxOutputGeometry geometry, const float* labels, int64_t* valid) {
  __shared__ int64_t warp_counts[kWarpRows];
  long long count = 0;
  for (int64_t i = threadIdx.y * kWarpThreads + threadIdx.x; i < geometry.labels();
       i += kBlockThreads) {
    count += geometry.IsIgnoreLabel(labels[i]) ? 0 : 1;
  }
  count = gpu::SumOfRow(count);
  if (threadIdx.x == 0) warp_counts[threadIdx.y] = count;
  __syncthreads();
  if (threadIdx.x != 0 || threadIdx.y != 0) return;
  for (int warp = 1; warp < kWarpRows; ++warp) count += warp_counts[warp];
  *valid = count;
}

struct LossGradient {
  SoftmaxOutputGeometry geometry;
  const float* p;
  const float* labels;
  const float* dy;       // May be null.
  const int64_t* valid;  // Null unless the scale depends on it.
  float* dx;

  __device__ float Difference(int64_t i) const {
    if (geometry.soft_labels) return p[i] - labels[i];
    const int64_t line = i / geometry.inner;
    const float label = labels[line / geometry.classes * geometry.inner + i % geometry.inner];
    if (geometry.IsIgnoreLabel(label)) {
      if (geometry.params.use_ignore) return 0;
    } else if (!(label >= 0 && label < static_cast<float>(geometry.classes))) {
      return NAN;  // A kernel cannot throw, and a wrong label must not pass unnoticed.
    }
    return p[i] - geometry.Target(label, line % geometry.classes);
  }

  __device__ void operator()(int64_t i) const {
    const float gradient = Difference(i) * geometry.GradientScale(valid != nullptr ? *valid : 0);
    dx[i] = dy != nullptr ? gradient * dy[i] : gradient;
  }
};

class SoftmaxOutputGpu final : public GpuOperator {
 public:
  SoftmaxOutputGpu(const SoftmaxOutputParams& params, const OperatorSetup& setup)
      : geometry_(params, setup),
        counts_labels_(!geometry_.soft_labels &&
                       params.normalization == SoftmaxOutputParams::Normalization::kValid) {
    RequireFloat32OnGpu("data", setup.inputs[SoftmaxOutputParams::kData]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    gpu::GiveEachRowAWarp(
        context.run, geometry_.labels(),
        Softmax{geometry_, args.inputs[SoftmaxOutputParams::kData].data(), args.outputs[0].data()});
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Tensor& label_gradient = args.input_grads[SoftmaxOutputParams::kLabel];
    if (label_gradient.wanted()) {
      gpu::Zero(label_gradient.memory, label_gradient.spec->size_bytes(), context.run.stream);
    }
    const Tensor& dx = args.input_grads[SoftmaxOutputParams::kData];
    if (!dx.wanted()) return;
    const float* labels = args.inputs[SoftmaxOutputParams::kLabel].data();
    int64_t* valid = counts_labels_ ? WorkspacePart<int64_t>(context.workspace, 0) : nullptr;
    if (counts_labels_) {
      gpu::Launch(context.run, CountValidKernel, 1, {kWarpThreads, kWarpRows}, geometry_, labels,
                  valid);
    }
    gpu::ForEach(context.run, dx.size(),
                 LossGradient{geometry_, args.outputs[0].data(), labels,
                              args.output_grads[0].data(), valid, dx.data()});
  }

  int64_t BackwardWorkspaceBytes() const override { return counts_labels_ ? sizeof(int64_t) : 0; }

 private:
  SoftmaxOutputGeometry geometry_;
  bool counts_labels_;
};

}  // namespace

void RegisterSoftmaxOutputGpu(Registry& registry) {
  registry.AddKernel<SoftmaxOutputParams, SoftmaxOutputGpu>(DeviceType::kGpu);
}

}  // namespace shoal
