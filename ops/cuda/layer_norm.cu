#include "ops/cuda/channels.cuh"
#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/warp_rows.cuh"
#include "ops/layer_norm.h"

namespace shoal {
namespace {

using gpu::Load;
using gpu::Pack;
using enum LayerNormParams::Input;
using enum LayerNormParams::Output;

// Calls use(offset, channel) for this thread's packs of a row. A thread meets the same packs each
// time, so a result may be written over an operand.
template <int Width, class Use>
__device__ void ForMyPacks(const LayerNormGeometry& geometry, int64_t row, const Use& use) {
  const int64_t start = geometry.StartOf(row);
  for (int64_t channel = threadIdx.x * Width; channel < geometry.channels;
       channel += gpu::kWarpThreads * Width) {
    use(start + channel * geometry.stride, channel);
  }
}

template <class T, int Width>
struct Normalize {
  LayerNormGeometry geometry;
  float eps;
  const T* data;
  const float* gamma;
  const float* beta;
  T* output;
  float* means;
  float* deviations;

  __device__ void operator()(int64_t row) const {
    const auto count = static_cast<float>(geometry.channels);
    float sum = 0;
    ForMyPacks<Width>(geometry, row, [&](int64_t offset, int64_t /*channel*/) {
      const auto x = Load<Width>(data + offset);
      for (int lane = 0; lane < Width; ++lane) sum += x[lane];
    });
    const float mean = gpu::SumOfRow(sum) / count;
    float squares = 0;
    ForMyPacks<Width>(geometry, row, [&](int64_t offset, int64_t /*channel*/) {
      const auto x = Load<Width>(data + offset);
      for (int lane = 0; lane < Width; ++lane) squares += (x[lane] - mean) * (x[lane] - mean);
    });
    const float deviation = sqrtf(gpu::SumOfRow(squares) / count + eps);
    const float scale = 1 / deviation;
    ForMyPacks<Width>(geometry, row, [&](int64_t offset, int64_t channel) {
      auto x = Load<Width>(data + offset);
      const auto factors = Load<Width>(gamma + channel);
      const auto shifts = Load<Width>(beta + channel);
      for (int lane = 0; lane < Width; ++lane) {
        x.Set(lane, (x[lane] - mean) * scale * factors[lane] + shifts[lane]);
      }
      gpu::Store(output + offset, x);
    });
    if (threadIdx.x != 0) return;
    means[row] = mean;
    deviations[row] = deviation;
  }
};

template <class T>
struct BackwardOperands {
  LayerNormGeometry geometry;
  const T* output_grad;
  const T* data;
  const float* means;
  const float* deviations;
};

template <class T, int Width>
struct DataGradient : BackwardOperands<T> {
  const float* gamma;
  T* data_grad;

  __device__ void operator()(int64_t row) const {
    const float mean = this->means[row];
    const float scale = 1 / this->deviations[row];
    float shift = 0;
    float slope = 0;
    ForMyPacks<Width>(this->geometry, row, [&](int64_t offset, int64_t channel) {
      const auto x = Load<Width>(this->data + offset);
      const auto dy = Load<Width>(this->output_grad + offset);
      const auto factors = Load<Width>(gamma + channel);
      for (int lane = 0; lane < Width; ++lane) {
        shift += dy[lane] * factors[lane];
        slope += dy[lane] * factors[lane] * ((x[lane] - mean) * scale);
      }
    });
    shift = gpu::SumOfRow(shift) / static_cast<float>(this->geometry.channels);
    slope = gpu::SumOfRow(slope) / static_cast<float>(this->geometry.channels);
    ForMyPacks<Width>(this->geometry, row, [&](int64_t offset, int64_t channel) {
      const auto x = Load<Width>(this->data + offset);
      auto dy = Load<Width>(this->output_grad + offset);
      const auto factors = Load<Width>(gamma + channel);
      for (int lane = 0; lane < Width; ++lane) {
        dy.Set(lane, (dy[lane] * factors[lane] - shift - (x[lane] - mean) * scale * slope) * scale);
      }
      gpu::Store(data_grad + offset, dy);
    });
  }
};

// A pass of SumChannels, for the gradients of gamma and beta.
template <class T, int Width>
struct ParameterSums : BackwardOperands<T> {
  static constexpr int kWidth = Width;
  struct Nothing {};
  struct Values {
    Pack<T, Width> dy;
    Pack<T, Width> x;
    float mean;
    float deviation;
  };

  __device__ Nothing Prepare(int64_t /*channel*/) const { return {}; }
  __device__ Values Read(int64_t offset) const {
    const int64_t stride = Width > 1 ? 1 : this->geometry.stride;
    const int64_t row = offset / (this->geometry.channels * stride) * stride + offset % stride;
    return {Load<Width>(this->output_grad + offset), Load<Width>(this->data + offset),
            this->means[row], this->deviations[row]};
  }
  __device__ void Use(int64_t /*offset*/, const Values& values, Nothing,
                      gpu::ChannelSums<Width>& sums) const {
    const float scale = 1 / values.deviation;
    for (int lane = 0; lane < Width; ++lane) {
      sums.first[lane] += values.dy[lane] * ((values.x[lane] - values.mean) * scale);
      sums.second[lane] += values.dy[lane];
    }
  }
};

struct StoreSums {
  float* gamma_grad;  // Either may be null.
  float* beta_grad;

  __device__ void operator()(int64_t channel, double of_gamma, double of_beta) const {
    if (gamma_grad != nullptr) gamma_grad[channel] = static_cast<float>(of_gamma);
    if (beta_grad != nullptr) beta_grad[channel] = static_cast<float>(of_beta);
  }
};

class LayerNormGpu final : public GpuOperator {
 public:
  LayerNormGpu(const LayerNormParams& params, const OperatorSetup& setup)
      : geometry_(params, setup),
        layout_{geometry_.rows / geometry_.stride, geometry_.channels, geometry_.stride},
        eps_(params.eps),
        dtype_(FloatTypeOf(setup.inputs[kData])),
        workspace_bytes_(layout_.SumWorkspaceBytes(setup.ctx.id)) {
    RequireFloat32OnGpu("gamma", setup.inputs[kGamma]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Tensor& data = args.inputs[kData];
    const Tensor& output = args.outputs[kOutput];
    const float* gamma = args.inputs[kGamma].data();
    const float* beta = args.inputs[kBeta].data();
    gpu::WithPack(
        dtype_, layout_.lanes(), {data.memory, gamma, beta, output.memory},
        [&]<class T, int Width>(Pack<T, Width>) {
          gpu::GiveEachRowAWarp(
              context.run, geometry_.rows,
              Normalize<T, Width>{geometry_, eps_, data.data<T>(), gamma, beta, output.data<T>(),
                                  args.outputs[kMean].data(), args.outputs[kStd].data()});
        });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    gpu::WithPack(
        dtype_, layout_.lanes(),
        {args.output_grads[kOutput].memory, args.inputs[kData].memory, args.inputs[kGamma].memory,
         args.input_grads[kData].memory},
        [&]<class T, int Width>(Pack<T, Width>) { Differentiate<T, Width>(context, args); });
  }

  int64_t BackwardWorkspaceBytes() const override { return workspace_bytes_; }

 private:
  template <class T, int Width>
  void Differentiate(const OpContext& context, const BackwardArgs& args) const {
    const BackwardOperands<T> operands{geometry_, args.output_grads[kOutput].data<T>(),
                                       args.inputs[kData].data<T>(), args.outputs[kMean].data(),
                                       args.outputs[kStd].data()};
    const auto wanted = [&](int input) {
      return args.input_grads[input].wanted() ? args.input_grads[input].data() : nullptr;
    };
    // First, because the data's gradient may overwrite the output's.
    if (wanted(kGamma) != nullptr || wanted(kBeta) != nullptr) {
      gpu::SumChannels(context.run, layout_, ParameterSums<T, Width>{operands},
                       StoreSums{wanted(kGamma), wanted(kBeta)}, context.workspace);
    }
    if (!args.input_grads[kData].wanted()) return;
    gpu::GiveEachRowAWarp(context.run, geometry_.rows,
                          DataGradient<T, Width>{operands, args.inputs[kGamma].data(),
                                                 args.input_grads[kData].data<T>()});
  }

  LayerNormGeometry geometry_;
  gpu::ChannelLayout layout_;
  float eps_;
  DType dtype_;
  int64_t workspace_bytes_;
};

}  // namespace

void RegisterLayerNormGpu(Registry& registry) {
  registry.AddKernel<LayerNormParams, LayerNormGpu>(DeviceType::kGpu);
}

}  // namespace shoal
