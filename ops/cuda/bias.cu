#include "ops/cuda/bias.h"
#include "ops/cuda/channels.cuh"

namespace shoal::gpu {
namespace {

template <class T, int Width>
struct AddPass {
  static constexpr int kWidth = Width;
  using Bias = Pack<float, Width>;
  const float* bias;
  T* y;

  __device__ Bias Prepare(int64_t channel) const {
    Bias mine;
    for (int lane = 0; lane < Width; ++lane) mine.Set(lane, bias[channel + lane]);
    return mine;
  }
  __device__ Pack<T, Width> Read(int64_t offset) const { return Load<Width>(y + offset); }
  __device__ void Use(int64_t offset, Pack<T, Width> values, const Bias& mine) const {
    for (int lane = 0; lane < Width; ++lane) values.Set(lane, values[lane] + mine[lane]);
    Store(y + offset, values);
  }
};

template <class T, int Width>
struct GatedSumPass {
  static constexpr int kWidth = Width;
  struct Nothing {};
  struct Values {
    Pack<T, Width> dy;
    Pack<T, Width> y;
  };
  const T* dy;
  const T* y;  // These two may be null.
  T* passed;

  __device__ Nothing Prepare(int64_t /*channel*/) const { return {}; }
  __device__ Values Read(int64_t offset) const {
    return {Load<Width>(dy + offset), y != nullptr ? Load<Width>(y + offset) : Pack<T, Width>{}};
  }
  __device__ void Use(int64_t offset, Values values, Nothing, ChannelSums<Width>& sums) const {
    if (y != nullptr) {
      for (int lane = 0; lane < Width; ++lane) {
        values.dy.Set(lane, values.y[lane] > 0 ? values.dy[lane] : 0);
      }
      Store(passed + offset, values.dy);
    }
    for (int lane = 0; lane < Width; ++lane) sums.first[lane] += values.dy[lane];
  }
};

template <class T>
struct StoreSum {
  void* sums;
  bool as_float;

  __device__ void operator()(int64_t channel, double sum, double /*second*/) const {
    if (sums == nullptr) return;
    if (as_float) {
      static_cast<float*>(sums)[channel] = static_cast<float>(sum);
    } else {
      static_cast<T*>(sums)[channel] = static_cast<T>(static_cast<float>(sum));
    }
  }
};

}  // namespace

int64_t ChannelLayout::SumWorkspaceBytes(int device) const {
  // The width of the packs is known only once the addresses are.
  int64_t parts = 0;
  for (const int width : {1, 4, 8}) {
    if (lanes() % width != 0) continue;
    parts = std::max<int64_t>(parts, ChannelGrid(*this, width, device).blocks.y);
  }
  return parts * channels * int64_t{sizeof(float2)};
}

void AddBias(const RunContext& run, const ChannelLayout& layout, const Tensor& bias,
             const Tensor& output) {
  WithPack(output.spec->dtype, layout.lanes(), {output.memory},
           [&]<class T, int Width>(Pack<T, Width>) {
             VisitChannels(run, layout, AddPass<T, Width>{bias.data(), output.data<T>()});
           });
}

void BackwardBias(const RunContext& run, const ChannelLayout& layout, const Tensor& output_grad,
                  ReluGate gate, const Tensor& bias_grad, void* workspace) {
  if (gate.output == nullptr && !bias_grad.wanted()) return;
  const bool as_float = bias_grad.wanted() && bias_grad.spec->dtype == DType::kFloat32;
  WithPack(output_grad.spec->dtype, layout.lanes(), {output_grad.memory, gate.output, gate.passed},
           [&]<class T, int Width>(Pack<T, Width>) {
             const GatedSumPass<T, Width> pass{output_grad.data<T>(),
                                               static_cast<const T*>(gate.output),
                                               static_cast<T*>(gate.passed)};
             SumChannels(run, layout, pass, StoreSum<T>{bias_grad.memory, as_float}, workspace);
           });
}

}  // namespace shoal::gpu
