#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "ops/cpu_kernel.h"
#include "ops/layer_norm.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

using enum LayerNormParams::Input;
using enum LayerNormParams::Output;

// The mean of term(i), summed in an order that does not depend on the processor.
template <class Term>
float MeanOf(int64_t count, const Term& term) {
  constexpr int kLanes = 16;
  std::array<float, kLanes> lanes{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += term(i + lane);
  }
  std::array<float, 4> quarters{};
#pragma omp simd
  for (int lane = 0; lane < 4; ++lane) {
    quarters[lane] = (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]);
  }
  float sum = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  for (; i < count; ++i) sum += term(i);
  return sum / static_cast<float>(count);
}

class LayerNormCpu final : public Operator {
 public:
  LayerNormCpu(const LayerNormParams& params, const OperatorSetup& setup)
      : geometry_(params, setup),
        eps_(params.eps),
        parts_(std::clamp<int64_t>(geometry_.rows / 16, 1, kMostParts)) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    if (geometry_.stride == 1) return Normalize(args, Adjacent());
    Normalize(args, geometry_.stride);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    float* sums = WorkspacePart(context.workspace, 0);
    if (geometry_.stride == 1) {
      Differentiate(args, Adjacent(), sums);
    } else {
      Differentiate(args, geometry_.stride, sums);
    }
    const int64_t channels = geometry_.channels;
    for (int64_t part = 1; part < parts_; ++part) {
      const float* more = sums + part * 2 * channels;
      ParallelElements(2 * channels, [=](int64_t i) { sums[i] += more[i]; });
    }
    StoreElements(args.input_grads[kGamma], [=](int64_t i) { return sums[i]; });
    StoreElements(args.input_grads[kBeta], [=](int64_t i) { return sums[channels + i]; });
  }

  int64_t BackwardWorkspaceBytes() const override {
    return parts_ * 2 * geometry_.channels * int64_t{sizeof(float)};
  }
  bool AddsGradient(int /*input*/) const override { return true; }

 private:
  using Adjacent = std::integral_constant<int64_t, 1>;
  static constexpr int64_t kMostParts = 64;

  template <class Stride>
  void Normalize(const ForwardArgs& args, Stride stride) const {
    const float* data = args.inputs[kData].data();
    const float* gamma = args.inputs[kGamma].data();
    const float* beta = args.inputs[kBeta].data();
    float* output = args.outputs[kOutput].data();
    float* means = args.outputs[kMean].data();
    float* deviations = args.outputs[kStd].data();
    const LayerNormGeometry geometry = geometry_;
    const int64_t channels = geometry.channels;
    // A sum waits long for its last addition, so the rows of a group take each step together.
    constexpr int64_t kGroup = 8;
    ParallelRanges(geometry.rows, channels, [=, eps = eps_](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kGroup) {
        const int64_t last = std::min(end, first + kGroup);
        for (int64_t row = first; row < last; ++row) {
          const float* x = data + geometry.StartOf(row);
          means[row] = MeanOf(channels, [=](int64_t i) { return x[i * stride]; });
        }
        for (int64_t row = first; row < last; ++row) {
          const float* x = data + geometry.StartOf(row);
          const auto square = [=, mean = means[row]](int64_t i) {
            return (x[i * stride] - mean) * (x[i * stride] - mean);
          };
          deviations[row] = std::sqrt(MeanOf(channels, square) + eps);
        }
        for (int64_t row = first; row < last; ++row) {
          const float* x = data + geometry.StartOf(row);
          float* y = output + geometry.StartOf(row);
          const float mean = means[row];
          const float scale = 1 / deviations[row];
#pragma omp simd
          for (int64_t i = 0; i < channels; ++i) {
            y[i * stride] = (x[i * stride] - mean) * scale * gamma[i] + beta[i];
          }
        }
      }
    });
  }

  // Leaves in `sums` each part's gradients of gamma and of beta.
  template <class Stride>
  void Differentiate(const BackwardArgs& args, Stride stride, float* sums) const {
    const float* output_grad = args.output_grads[kOutput].data();
    const float* data = args.inputs[kData].data();
    const float* gamma = args.inputs[kGamma].data();
    const float* means = args.outputs[kMean].data();
    const float* deviations = args.outputs[kStd].data();
    const Tensor data_grad = args.input_grads[kData];
    const LayerNormGeometry geometry = geometry_;
    const int64_t channels = geometry.channels;
    ParallelItems(parts_, geometry.rows * channels / parts_, [=, parts = parts_](int64_t part) {
      float* gamma_sums = sums + part * 2 * channels;
      float* beta_sums = gamma_sums + channels;
      std::fill_n(gamma_sums, 2 * channels, 0.0F);
      const int64_t end = geometry.rows * (part + 1) / parts;
      for (int64_t row = geometry.rows * part / parts; row < end; ++row) {
        const float* x = data + geometry.StartOf(row);
        const float* dy = output_grad + geometry.StartOf(row);
        const float scale = 1 / deviations[row];
        const auto normal = [=, mean = means[row]](int64_t i) {
          return (x[i * stride] - mean) * scale;
        };
#pragma omp simd
        for (int64_t i = 0; i < channels; ++i) {
          gamma_sums[i] += dy[i * stride] * normal(i);
          beta_sums[i] += dy[i * stride];
        }
        if (!data_grad.wanted()) continue;
        const auto scaled = [=](int64_t i) { return dy[i * stride] * gamma[i]; };
        const float shift = MeanOf(channels, scaled);
        const float slope = MeanOf(channels, [=](int64_t i) { return scaled(i) * normal(i); });
        const auto gradient = [=](int64_t i) {
          return (scaled(i) - shift - normal(i) * slope) * scale;
        };
        float* dx = data_grad.data() + geometry.StartOf(row);
        // NOLINTNEXTLINE(bugprone-branch-clone): it cannot see into OpenMP.
        if (data_grad.request == OpRequest::kAdd) {
#pragma omp simd
          for (int64_t i = 0; i < channels; ++i) dx[i * stride] += gradient(i);
        } else {
#pragma omp simd
          for (int64_t i = 0; i < channels; ++i) dx[i * stride] = gradient(i);
        }
      }
    });
  }

  LayerNormGeometry geometry_;
  float eps_;
  int64_t parts_;  // Of the rows, whatever the number of threads.
};

}  // namespace

void RegisterLayerNormCpu(Registry& registry) {
  registry.AddKernel<LayerNormParams, LayerNormCpu>(DeviceType::kCpu);
}

}  // namespace shoal
