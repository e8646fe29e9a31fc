#include "ops/activation.h"
#include "ops/batch_norm.h"
#include "ops/cuda/channels.cuh"
#include "ops/cuda/gpu_kernel.h"
#include "ops/workspace.h"

// Each direction makes two passes over the data, one for the sums and one for the results, with
// ReLU and the residual inside them.

namespace shoal {
namespace {

using gpu::ChannelSums;
using gpu::Load;
using gpu::Pack;
using gpu::Store;
using Params = BatchNormParams;

// By channel.
struct Statistics {
  float* mean;
  float* inverse_std;
  double eps;

  __device__ void Record(int64_t channel, double channel_mean, double variance) const {
    mean[channel] = static_cast<float>(channel_mean);
    inverse_std[channel] = static_cast<float>(1 / sqrt(variance + eps));
  }
};

struct Normalization {
  Statistics statistics;
  const float* gamma;  // Null if it is fixed.
  const float* beta;
};

template <int Width>
struct Affine {
  __device__ Affine(const Normalization& norm, int64_t channel) {
    for (int lane = 0; lane < Width; ++lane, ++channel) {
      mean[lane] = norm.statistics.mean[channel];
      scale[lane] =
          norm.statistics.inverse_std[channel] * (norm.gamma != nullptr ? norm.gamma[channel] : 1);
      beta[lane] = norm.beta[channel];
    }
  }

  // Backward finds again where ReLU cut off, so the rounding is not left to the compiler.
  __device__ float operator()(float x, int lane) const {
    return fmaf(x - mean[lane], scale[lane], beta[lane]);
  }

  float mean[Width];
  float scale[Width];
  float beta[Width];
};

struct UseMovingStatistics {
  Statistics statistics;
  const float* moving_mean;
  const float* moving_var;

  __device__ void operator()(int64_t c) const {
    statistics.Record(c, moving_mean[c], moving_var[c]);
  }
};

// About each channel's first value, so that a large mean does not cancel the variance.
template <class T, int Width>
struct MomentsPass {
  static constexpr int kWidth = Width;
  using Values = Pack<T, Width>;
  const T* x;
  int64_t channel_stride;

  __device__ Values Prepare(int64_t channel) const { return Read(channel * channel_stride); }
  __device__ Values Read(int64_t offset) const { return Load<Width>(x + offset); }
  __device__ void Use(int64_t /*offset*/, const Values& values, const Values& origin,
                      ChannelSums<Width>& sums) const {
    for (int lane = 0; lane < Width; ++lane) {
      const float distance = values[lane] - origin[lane];
      sums.first[lane] += distance;
      sums.second[lane] += distance * distance;
    }
  }
};

template <class T>
struct FinishMoments {
  Statistics statistics;
  const T* x;
  int64_t channel_stride;
  double count;

  __device__ void operator()(int64_t channel, double sum, double squares) const {
    const double distance = sum / count;
    statistics.Record(channel, static_cast<float>(x[channel * channel_stride]) + distance,
                      std::max(squares / count - distance * distance, 0.0));
  }
};

template <class T, int Width>
struct NormalizePass {
  static constexpr int kWidth = Width;
  struct Values {
    Pack<T, Width> x;
    Pack<T, Width> residual;
  };
  Normalization norm;
  bool relu;
  const T* x;
  const T* residual;  // May be null.
  T* y;

  __device__ Affine<Width> Prepare(int64_t channel) const { return {norm, channel}; }
  __device__ Values Read(int64_t offset) const {
    return {Load<Width>(x + offset),
            residual != nullptr ? Load<Width>(residual + offset) : Pack<T, Width>{}};
  }
  __device__ void Use(int64_t offset, const Values& values, const Affine<Width>& affine) const {
    Pack<T, Width> result;
    for (int lane = 0; lane < Width; ++lane) {
      const float sum = affine(values.x[lane], lane) + values.residual[lane];
      result.Set(lane, relu ? Relu(sum) : sum);
    }
    Store(y + offset, result);
  }
};

// Reads the gradient of the affine's result. With a residual, `y` shows where ReLU cut off.
template <class T, int Width, bool GatedByOutput>
struct GradientSource {
  struct Values {
    Pack<T, Width> x;
    Pack<T, Width> dy;
    Pack<T, Width> y;
  };
  const T* x;
  const T* dy;
  const T* y;
  bool gated_by_data;

  __device__ Values Read(int64_t offset) const {
    return {Load<Width>(x + offset), Load<Width>(dy + offset),
            GatedByOutput ? Load<Width>(y + offset) : Pack<T, Width>{}};
  }
  __device__ float Gradient(const Values& values, const Affine<Width>& affine, int lane) const {
    const bool passes =
        GatedByOutput ? values.y[lane] > 0 : !gated_by_data || affine(values.x[lane], lane) > 0;
    return passes ? values.dy[lane] : 0;
  }
};

template <class T, int Width, bool HasResidual>
struct GradientSumsPass : GradientSource<T, Width, HasResidual> {
  static constexpr int kWidth = Width;
  using Values = typename GradientSource<T, Width, HasResidual>::Values;
  Normalization norm;
  T* gated;  // With a residual this is its gradient, and what the second pass reads.

  __device__ Affine<Width> Prepare(int64_t channel) const { return {norm, channel}; }
  __device__ void Use(int64_t offset, const Values& values, const Affine<Width>& affine,
                      ChannelSums<Width>& sums) const {
    Pack<T, Width> result;
    for (int lane = 0; lane < Width; ++lane) {
      const float gradient = this->Gradient(values, affine, lane);
      sums.first[lane] += gradient;
      sums.second[lane] += gradient * (values.x[lane] - affine.mean[lane]);
      result.Set(lane, gradient);
    }
    if (HasResidual) Store(gated + offset, result);
  }
};

struct FinishGradientSums {
  Statistics statistics;
  double share;  // Of one value in the batch's statistics; 0 if they are not used.
  float momentum;
  bool fix_gamma;
  float2* terms;  // What flows back through the batch's mean and variance.
  float* gamma_grad;
  float* beta_grad;
  float* moving_mean;
  float* moving_var;

  __device__ void operator()(int64_t c, double sum, double dot) const {
    const double inverse_std = statistics.inverse_std[c];
    terms[c] = {static_cast<float>(sum * share),
                static_cast<float>(dot * inverse_std * inverse_std * share)};
    if (beta_grad != nullptr) beta_grad[c] = static_cast<float>(sum);
    if (gamma_grad != nullptr)
      gamma_grad[c] = fix_gamma ? 0 : static_cast<float>(dot * inverse_std);
    if (share == 0) return;
    const double variance = std::max(1 / (inverse_std * inverse_std) - statistics.eps, 0.0);
    moving_mean[c] = moving_mean[c] * momentum + statistics.mean[c] * (1 - momentum);
    moving_var[c] = moving_var[c] * momentum + static_cast<float>(variance) * (1 - momentum);
  }
};

template <class T, int Width>
struct DataGradientPass : GradientSource<T, Width, false> {
  static constexpr int kWidth = Width;
  using Values = typename GradientSource<T, Width, false>::Values;
  struct Constants {
    Affine<Width> affine;
    float2 terms[Width];
  };
  Normalization norm;
  const float2* terms;
  T* dx;

  __device__ Constants Prepare(int64_t channel) const {
    Constants mine{{norm, channel}, {}};
    for (int lane = 0; lane < Width; ++lane) mine.terms[lane] = terms[channel + lane];
    return mine;
  }
  __device__ void Use(int64_t offset, const Values& values, const Constants& mine) const {
    Pack<T, Width> result;
    for (int lane = 0; lane < Width; ++lane) {
      const float centred = values.x[lane] - mine.affine.mean[lane];
      const float through_statistics = mine.terms[lane].x + centred * mine.terms[lane].y;
      result.Set(lane, (this->Gradient(values, mine.affine, lane) - through_statistics) *
                           mine.affine.scale[lane]);
    }
    Store(dx + offset, result);
  }
};

gpu::ChannelLayout LayoutOf(const BatchNormGeometry& geometry) {
  if (geometry.lanes > 1) return {geometry.values_per_channel(), geometry.channels, 1};
  return {geometry.outer, geometry.channels, geometry.rows};
}

class BatchNormGpu final : public GpuOperator {
 public:
  BatchNormGpu(const Params& params, const OperatorSetup& setup)
      : params_(params),
        layout_(LayoutOf({params, setup.inputs[Params::kData]})),
        dtype_(FloatTypeOf(setup.inputs[Params::kData])) {
    RequireFloat32OnGpu("gamma", setup.inputs[Params::kGamma]);
    workspace_.Reserve(layout_.SumWorkspaceBytes(setup.ctx.id));
    forward_bytes_ = workspace_.bytes();
    terms_offset_ = workspace_.Reserve(layout_.channels * int64_t{sizeof(float2)});
    if (params.residual && !setup.needs_gradient[Params::kResidual]) {
      gated_offset_ = workspace_.Reserve(setup.inputs[Params::kData].size_bytes());
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Tensor& x = args.inputs[Params::kData];
    const Tensor& y = args.outputs[Params::kOutput];
    const Tensor residual = params_.residual ? args.inputs[Params::kResidual] : Tensor{};
    const Normalization norm = NormalizationOf(args.inputs, args.outputs);
    const auto run = [&]<class T, int Width>(Pack<T, Width>) {
      if (params_.UsesBatchStats(context.is_train)) {
        const auto count = static_cast<double>(layout_.values_per_channel());
        gpu::SumChannels(context.run, layout_, MomentsPass<T, Width>{x.data<T>(), layout_.rows},
                         FinishMoments<T>{norm.statistics, x.data<T>(), layout_.rows, count},
                         context.workspace);
      } else {
        gpu::ForEach(
            context.run, layout_.channels,
            UseMovingStatistics{norm.statistics, args.aux_states[Params::kMovingMean].data(),
                                args.aux_states[Params::kMovingVar].data()});
      }
      gpu::VisitChannels(context.run, layout_,
                         NormalizePass<T, Width>{norm, params_.relu, x.data<T>(),
                                                 residual.data<T>(), y.data<T>()});
    };
    gpu::WithPack(dtype_, layout_.lanes(), {x.memory, y.memory, residual.memory}, run);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Tensor& x = args.inputs[Params::kData];
    const Tensor& y = args.outputs[Params::kOutput];
    const Tensor& dy = args.output_grads[Params::kOutput];
    const Tensor& dx = args.input_grads[Params::kData];
    const Tensor gated = GatedGradient(context, args);
    const Normalization norm = NormalizationOf(args.inputs, args.outputs);
    const FinishGradientSums finish = FinishOf(context, args, norm.statistics);
    const auto run = [&]<class T, int Width>(Pack<T, Width>) {
      GradientSource<T, Width, false> source{x.data<T>(), dy.data<T>(), nullptr, params_.relu};
      if (params_.residual) {
        const GradientSumsPass<T, Width, true> pass{
            {x.data<T>(), dy.data<T>(), y.data<T>(), false}, norm, gated.data<T>()};
        gpu::SumChannels(context.run, layout_, pass, finish, context.workspace);
        source = {x.data<T>(), gated.data<T>(), nullptr, false};
      } else {
        gpu::SumChannels(context.run, layout_,
                         GradientSumsPass<T, Width, false>{source, norm, nullptr}, finish,
                         context.workspace);
      }
      if (!dx.wanted()) return;
      gpu::VisitChannels(context.run, layout_,
                         DataGradientPass<T, Width>{source, norm, finish.terms, dx.data<T>()});
    };
    gpu::WithPack(dtype_, layout_.lanes(), {x.memory, y.memory, dy.memory, dx.memory, gated.memory},
                  run);
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_bytes_; }
  int64_t BackwardWorkspaceBytes() const override { return workspace_.bytes(); }

 private:
  Normalization NormalizationOf(std::span<const Tensor> inputs,
                                std::span<const Tensor> outputs) const {
    return {{outputs[Params::kMean].data(), outputs[Params::kInverseStd].data(), params_.eps},
            params_.fix_gamma ? nullptr : inputs[Params::kGamma].data(),
            inputs[Params::kBeta].data()};
  }

  Tensor GatedGradient(const OpContext& context, const BackwardArgs& args) const {
    if (!params_.residual) return {};
    const Tensor& wanted = args.input_grads[Params::kResidual];
    return wanted.wanted() ? wanted : Tensor{context.workspace + gated_offset_};
  }

  FinishGradientSums FinishOf(const OpContext& context, const BackwardArgs& args,
                              const Statistics& statistics) const {
    const auto count = static_cast<double>(layout_.values_per_channel());
    return {.statistics = statistics,
            .share = params_.UsesBatchStats(context.is_train) ? 1 / count : 0,
            .momentum = params_.momentum,
            .fix_gamma = params_.fix_gamma,
            .terms = WorkspacePart<float2>(context.workspace, terms_offset_),
            .gamma_grad = args.input_grads[Params::kGamma].data(),
            .beta_grad = args.input_grads[Params::kBeta].data(),
            .moving_mean = args.aux_states[Params::kMovingMean].data(),
            .moving_var = args.aux_states[Params::kMovingVar].data()};
  }

  Params params_;
  gpu::ChannelLayout layout_;
  DType dtype_;
  WorkspaceLayout workspace_;  // The partial sums come first.
  int64_t forward_bytes_ = 0;
  int64_t terms_offset_ = 0;
  int64_t gated_offset_ = 0;
};

}  // namespace

void RegisterBatchNormGpu(Registry& registry) {
  registry.AddKernel<BatchNormParams, BatchNormGpu>(DeviceType::kGpu);
}

}  // namespace shoal
