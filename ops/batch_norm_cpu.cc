#include <algorithm>
#include <array>
#include <cmath>

#include "ops/activation.h"
#include "ops/batch_norm.h"
#include "ops/cpu_kernel.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

using enum BatchNormParams::Input;
using enum BatchNormParams::Output;
using enum BatchNormParams::Aux;

struct SumPair {
  float first;
  float second;
};

// Cuts the data into tiles of whole rows. Sums are taken in float within a tile and in double
// across tiles, in an order that does not depend on the number of threads.
class Tiles {
 public:
  explicit Tiles(const BatchNormGeometry& geometry)
      : geometry_(geometry),
        tile_rows_(std::clamp<int64_t>(16384 / geometry.lanes, 32, 1024)),
        tiles_per_plane_((geometry.rows + tile_rows_ - 1) / tile_rows_) {}

  int64_t partial_sums() const { return geometry_.outer * tiles_per_plane_ * geometry_.channels; }

  // Calls element(offset, channel) for every element.
  template <class Element>
  void ForEach(const Element& element) const {
    ForEachTile([element, lanes = geometry_.lanes](Tile tile) {
      for (int64_t row = tile.begin; row < tile.end; row += lanes) {
        ForLaneGroups(lanes, [&]<int Width>(int64_t first) {
#pragma omp simd
          for (int lane = 0; lane < Width; ++lane) {
            element(row + first + lane, tile.channel + first + lane);
          }
        });
      }
    });
  }

  // Sums terms(offset, channel, first, second) over each channel, and calls total(channel, first,
  // second). `partial` has room for partial_sums().
  template <class Terms, class Total>
  void Sum(SumPair* partial, const Terms& terms, const Total& total) const {
    ForEachTile([=, lanes = geometry_.lanes](Tile tile) {
      ForLaneGroups(lanes, [&]<int Width>(int64_t first) {
        std::array<float, Width> a{};
        std::array<float, Width> b{};
        for (int64_t row = tile.begin + first; row < tile.end; row += lanes) {
#pragma omp simd
          for (int lane = 0; lane < Width; ++lane) {
            terms(row + lane, tile.channel + first + lane, a[lane], b[lane]);
          }
        }
        for (int lane = 0; lane < Width; ++lane)
          partial[tile.sums + first + lane] = {a[lane], b[lane]};
      });
    });
    for (int64_t channel = 0; channel < geometry_.channels; ++channel) {
      double a = 0;
      double b = 0;
      for (int64_t i = channel; i < partial_sums(); i += geometry_.channels) {
        a += partial[i].first;
        b += partial[i].second;
      }
      total(channel, a, b);
    }
  }

 private:
  struct Tile {
    int64_t begin;  // Offsets of elements.
    int64_t end;
    int64_t channel;  // Of the first lane.
    int64_t sums;     // Where the first lane's partial sums go.
  };

  template <class Visit>
  void ForEachTile(const Visit& visit) const {
    const int64_t blocks = geometry_.channels / geometry_.lanes;
    const int64_t tile_size = std::min(tile_rows_, geometry_.rows) * geometry_.lanes;
    ParallelItems(
        geometry_.outer * blocks * tiles_per_plane_, tile_size, [=, *this](int64_t index) {
          const int64_t plane = index / tiles_per_plane_;
          const int64_t part = index % tiles_per_plane_;
          const int64_t channel = plane % blocks * geometry_.lanes;
          const int64_t end_row = std::min(geometry_.rows, (part + 1) * tile_rows_);
          visit(Tile{(plane * geometry_.rows + part * tile_rows_) * geometry_.lanes,
                     (plane * geometry_.rows + end_row) * geometry_.lanes, channel,
                     (plane / blocks * tiles_per_plane_ + part) * geometry_.channels + channel});
        });
  }

  BatchNormGeometry geometry_;
  int64_t tile_rows_;
  int64_t tiles_per_plane_;
};

// By channel: y = (x - mean) * scale + beta.
struct Affine {
  const float* mean;
  const float* scale;
  const float* beta;

  float operator()(float x, int64_t channel) const {
    return (x - mean[channel]) * scale[channel] + beta[channel];
  }
};

class BatchNormCpu final : public Operator {
 public:
  BatchNormCpu(const BatchNormParams& params, const OperatorSetup& setup)
      : params_(params), geometry_(params, setup.inputs[kData]), tiles_(geometry_) {
    RequireFloat32(setup);
    partial_offset_ = workspace_.Reserve(tiles_.partial_sums() * int64_t{sizeof(SumPair)});
    for (int64_t& offset : channel_offsets_) offset = workspace_.Reserve(geometry_.channels * 4);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const float* x = args.inputs[kData].data();
    float* y = args.outputs[kOutput].data();
    FindStatistics(context, args);
    const Affine affine = MakeAffine(context, args.inputs, args.outputs);
    if (params_.residual) {
      const float* residual = args.inputs[kResidual].data();
      tiles_.ForEach([=](int64_t i, int64_t c) { y[i] = Relu(affine(x[i], c) + residual[i]); });
    } else if (params_.relu) {
      tiles_.ForEach([=](int64_t i, int64_t c) { y[i] = Relu(affine(x[i], c)); });
    } else {
      tiles_.ForEach([=](int64_t i, int64_t c) { y[i] = affine(x[i], c); });
    }
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float* x = args.inputs[kData].data();
    const float* dy = args.output_grads[kOutput].data();
    const float* y = args.outputs[kOutput].data();
    const Affine affine = MakeAffine(context, args.inputs, args.outputs);
    const auto passed = [=](int64_t i, int64_t /*c*/) { return dy[i]; };
    const auto masked_by_output = [=](int64_t i, int64_t /*c*/) { return Gate(y[i], dy[i]); };
    if (params_.residual && args.input_grads[kResidual].wanted()) {
      // The residual's gradient is the masked one, so the second pass can read it back.
      float* masked = args.input_grads[kResidual].data();
      Differentiate(
          context, args, affine,
          [=](int64_t i, int64_t c) { return masked[i] = masked_by_output(i, c); },
          [=](int64_t i, int64_t /*c*/) { return masked[i]; });
    } else if (params_.residual) {
      Differentiate(context, args, affine, masked_by_output, masked_by_output);
    } else if (params_.relu) {
      const auto masked = [=](int64_t i, int64_t c) { return Gate(affine(x[i], c), dy[i]); };
      Differentiate(context, args, affine, masked, masked);
    } else {
      Differentiate(context, args, affine, passed, passed);
    }
    if (params_.UsesBatchStats(context.is_train)) UpdateMovingStatistics(args);
  }

  int64_t ForwardWorkspaceBytes() const override { return workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return workspace_.bytes(); }

 private:
  static float Gate(float activation, float gradient) { return activation > 0 ? gradient : 0; }

  float* ChannelScratch(const OpContext& context, int which) const {
    return WorkspacePart(context.workspace, channel_offsets_.at(which));
  }

  void FindStatistics(const OpContext& context, const ForwardArgs& args) const {
    float* mean = args.outputs[kMean].data();
    float* inverse_std = args.outputs[kInverseStd].data();
    const auto record = [&](int64_t c, double channel_mean, double variance) {
      mean[c] = static_cast<float>(channel_mean);
      inverse_std[c] = static_cast<float>(1 / std::sqrt(variance + params_.eps));
    };
    if (!params_.UsesBatchStats(context.is_train)) {
      for (int64_t c = 0; c < geometry_.channels; ++c) {
        record(c, args.aux_states[kMovingMean].data()[c], args.aux_states[kMovingVar].data()[c]);
      }
      return;
    }
    // One pass, about each channel's first value, so that a large mean does not cancel the
    // variance.
    const float* x = args.inputs[kData].data();
    float* origin = ChannelScratch(context, 1);
    const int64_t lanes = geometry_.lanes;
    for (int64_t c = 0; c < geometry_.channels; ++c) {
      origin[c] = x[c / lanes * geometry_.rows * lanes + c % lanes];
    }
    const auto count = static_cast<double>(geometry_.values_per_channel());
    tiles_.Sum(
        WorkspacePart<SumPair>(context.workspace, partial_offset_),
        [=](int64_t i, int64_t c, float& sum, float& squares) {
          const float offset = x[i] - origin[c];
          sum += offset;
          squares += offset * offset;
        },
        [&](int64_t c, double sum, double squares) {
          const double offset = sum / count;
          record(c, origin[c] + offset, std::max(squares / count - offset * offset, 0.0));
        });
  }

  Affine MakeAffine(const OpContext& context, std::span<const Tensor> inputs,
                    std::span<const Tensor> outputs) const {
    float* scale = ChannelScratch(context, 0);
    for (int64_t c = 0; c < geometry_.channels; ++c) {
      scale[c] =
          outputs[kInverseStd].data()[c] * (params_.fix_gamma ? 1 : inputs[kGamma].data()[c]);
    }
    return {outputs[kMean].data(), scale, inputs[kBeta].data()};
  }

  // `first_pass` and `second_pass` give the gradient of the affine's result at (offset, channel).
  template <class FirstPass, class SecondPass>
  void Differentiate(const OpContext& context, const BackwardArgs& args, Affine affine,
                     const FirstPass& first_pass, const SecondPass& second_pass) const {
    const float* x = args.inputs[kData].data();
    const float* inverse_std = args.outputs[kInverseStd].data();
    // What flows back through the batch's mean and variance.
    float* mean_term = ChannelScratch(context, 1);
    float* variance_term = ChannelScratch(context, 2);
    const double share = params_.UsesBatchStats(context.is_train)
                             ? 1 / static_cast<double>(geometry_.values_per_channel())
                             : 0;
    tiles_.Sum(
        WorkspacePart<SumPair>(context.workspace, partial_offset_),
        [=](int64_t i, int64_t c, float& sum, float& dot) {
          const float gradient = first_pass(i, c);
          sum += gradient;
          dot += gradient * (x[i] - affine.mean[c]);
        },
        [&](int64_t c, double sum, double dot) {
          const double gamma_gradient = dot * inverse_std[c];
          mean_term[c] = static_cast<float>(sum * share);
          variance_term[c] = static_cast<float>(gamma_gradient * inverse_std[c] * share);
          if (float* beta = args.input_grads[kBeta].data()) beta[c] = static_cast<float>(sum);
          if (float* gamma = args.input_grads[kGamma].data()) {
            gamma[c] = params_.fix_gamma ? 0 : static_cast<float>(gamma_gradient);
          }
        });
    if (float* dx = args.input_grads[kData].data()) {
      tiles_.ForEach([=](int64_t i, int64_t c) {
        const float centred = x[i] - affine.mean[c];
        dx[i] = (second_pass(i, c) - mean_term[c] - centred * variance_term[c]) * affine.scale[c];
      });
    }
  }

  void UpdateMovingStatistics(const BackwardArgs& args) const {
    const auto blend = [keep = params_.momentum](float& moving, double batch) {
      moving = moving * keep + static_cast<float>(batch) * (1 - keep);
    };
    for (int64_t c = 0; c < geometry_.channels; ++c) {
      const double inverse_std = args.outputs[kInverseStd].data()[c];
      blend(args.aux_states[kMovingMean].data()[c], args.outputs[kMean].data()[c]);
      blend(args.aux_states[kMovingVar].data()[c],
            std::max(1 / (inverse_std * inverse_std) - params_.eps, 0.0));
    }
  }

  BatchNormParams params_;
  BatchNormGeometry geometry_;
  Tiles tiles_;
  WorkspaceLayout workspace_;
  int64_t partial_offset_ = 0;
  std::array<int64_t, 3> channel_offsets_{};
};

}  // namespace

void RegisterBatchNormCpu(Registry& registry) {
  registry.AddKernel<BatchNormParams, BatchNormCpu>(DeviceType::kCpu);
}

}  // namespace shoal
