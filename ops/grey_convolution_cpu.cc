#include <algorithm>
#include <functional>

#include "engine/range.h"
#include "engine/rounding.h"
#include "ops/grey_convolution.h"
#include "ops/lanes.h"
#include "ops/parallel.h"
#include "ops/small_product.h"
#include "ops/workspace.h"

// A band of the output's rows is a product of patches (taps, pixels) and filters (taps, channels).
// A last tap of ones carries the bias.

namespace shoal {
namespace {

using enum ConvolutionParams::Input;

constexpr int64_t kBandPixels = 128;  // Its patches and results fit in a core's first cache.
constexpr int64_t kMostTaps = 49;
// Of the batch. Fixed, so that sums do not depend on the threads.
constexpr int64_t kMostParts = 64;

class GreyConvolution final : public Operator {
 public:
  GreyConvolution(const ConvolutionParams& params, const OperatorSetup& setup)
      : params_(params),
        data_(setup.inputs[kData].shape),
        output_(setup.outputs[0].shape),
        channels_(output_[1]),
        taps_(params.kernel.size()),
        depth_(taps_ + (params.no_bias ? 0 : 1)),
        band_rows_(std::max<int64_t>(1, kBandPixels / output_[3])),
        patch_stride_(band_rows_ * output_[3] + kLanes),
        parts_(std::min(kMostParts, output_[0])) {
    const int64_t filter_bytes = depth_ * channels_ * int64_t{sizeof(float)};
    workspace_.Reserve(filter_bytes);
    part_.Reserve(depth_ * patch_stride_ * int64_t{sizeof(float)});
    band_sums_offset_ = part_.Reserve(filter_bytes);
    sums_offset_ = part_.Reserve(filter_bytes);
    parts_offset_ = workspace_.Reserve(parts_ * part_.bytes());
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const float* weight = args.inputs[kWeight].data();
    float* filters = WorkspacePart(context.workspace, 0);
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        filters[tap * channels_ + c] = weight[c * taps_ + tap];
      }
    }
    if (!params_.no_bias) {
      std::copy_n(args.inputs[kBias].data(), channels_, filters + taps_ * channels_);
    }
    float* output = args.outputs[0].data();
    ForEachBand(context, args.inputs[kData].data(), [&](const Band& band) {
      Multiply({.rows = band.pixels.size(),
                .columns = channels_,
                .depth = depth_,
                .left = band.patches,
                .left_row_stride = 1,
                .left_depth_stride = patch_stride_,
                .right = filters,
                .right_stride = channels_,
                .result = output + band.pixels.begin * channels_,
                .result_stride = channels_});
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const int64_t size = depth_ * channels_;
    const float* output_grad = args.output_grads[0].data();
    ForEachBand(context, args.inputs[kData].data(), [&](const Band& band) {
      // Each band is summed apart, since one long chain would round its later terms away.
      float* sums = Scratch(context, band.part, sums_offset_);
      float* own = band.is_first ? sums : Scratch(context, band.part, band_sums_offset_);
      Multiply({.rows = depth_,
                .columns = channels_,
                .depth = band.pixels.size(),
                .left = band.patches,
                .left_row_stride = patch_stride_,
                .right = output_grad + band.pixels.begin * channels_,
                .right_stride = channels_,
                .result = own,
                .result_stride = channels_});
      if (!band.is_first) std::transform(sums, sums + size, own, sums, std::plus());
    });
    float* total = Scratch(context, 0, sums_offset_);
    for (int64_t part = 1; part < parts_; ++part) {
      std::transform(total, total + size, Scratch(context, part, sums_offset_), total, std::plus());
    }
    for (int64_t tap = 0; tap < depth_; ++tap) {
      const Tensor& gradient = args.input_grads[tap < taps_ ? kWeight : kBias];
      for (int64_t c = 0; c < channels_ && gradient.wanted(); ++c) {
        gradient.data()[tap < taps_ ? c * taps_ + tap : c] = total[tap * channels_ + c];
      }
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return workspace_.bytes(); }

 private:
  struct Band {
    Range pixels;  // Of the whole batch.
    const float* patches;
    int64_t part;
    bool is_first;  // Of its part.
  };

  float* Scratch(const OpContext& context, int64_t part, int64_t offset) const {
    return WorkspacePart(context.workspace, parts_offset_ + part * part_.bytes() + offset);
  }

  void GatherPatches(const float* image, Range rows, float* patches) const {
    const int64_t height = data_[2];
    const int64_t width = data_[3];
    const int64_t columns = output_[3];
    const int64_t kernel_width = params_.kernel[1];
    for (int64_t down = 0; down < params_.kernel[0]; ++down) {
      const int64_t row_shift = down - params_.pad[0];
      for (int64_t across = 0; across < kernel_width; ++across, patches += patch_stride_) {
        const int64_t shift = across - params_.pad[1];
        const int64_t begin = std::max<int64_t>(0, -shift);
        const int64_t count = std::min(columns, width - shift) - begin;
        if (count < columns || rows.begin + row_shift < 0 || rows.end + row_shift > height) {
          std::fill_n(patches, rows.size() * columns, 0.0F);
        }
        const int64_t end = std::min(rows.end, height - row_shift);
        for (int64_t row = std::max(rows.begin, -row_shift); row < end && count > 0; ++row) {
          CopyRow(image + (row + row_shift) * width + begin + shift, count,
                  patches + (row - rows.begin) * columns + begin);
        }
      }
    }
  }

  template <class Body>
  void ForEachBand(const OpContext& context, const float* data, const Body& body) const {
    const int64_t height = output_[2];
    const int64_t width = output_[3];
    const int64_t bands = DivideUp(height, band_rows_);
    ParallelRanges(parts_, output_.size() / parts_, [&](int64_t first_part, int64_t end_part) {
      float* patches = Scratch(context, first_part, 0);
      std::fill(patches + taps_ * patch_stride_, patches + depth_ * patch_stride_, 1.0F);
      for (int64_t part = first_part; part < end_part; ++part) {
        const Range samples = SplitEvenly(output_[0], parts_, part);
        for (int64_t band = 0; band < samples.size() * bands; ++band) {
          const int64_t sample = samples.begin + band / bands;
          const Range rows = SplitEvenly(height, bands, band % bands);
          GatherPatches(data + sample * data_[2] * data_[3], rows, patches);
          body(Band{{(sample * height + rows.begin) * width, (sample * height + rows.end) * width},
                    patches,
                    part,
                    band == 0});
        }
      }
    });
  }

  ConvolutionParams params_;
  Shape data_;
  Shape output_;
  int64_t channels_;
  int64_t taps_;
  int64_t depth_;
  int64_t band_rows_;
  int64_t patch_stride_;
  int64_t parts_;
  WorkspaceLayout workspace_;  // The filters come first.
  int64_t parts_offset_ = 0;
  WorkspaceLayout part_;  // Its patches come first.
  int64_t band_sums_offset_ = 0;
  int64_t sums_offset_ = 0;
};

}  // namespace

std::unique_ptr<Operator> MakeGreyConvolution(const ConvolutionParams& params,
                                              const OperatorSetup& setup) {
  const Shape ones{1, 1};
  const TensorSpec& output = setup.outputs[0];
  if (params.stride != ones || params.dilate != ones || params.kernel.size() > kMostTaps ||
      setup.inputs[kData].shape[1] != 1 || setup.needs_gradient[kData] ||
      output.channel_block != output.shape[1] || output.shape.size() == 0) {
    return nullptr;
  }
  return std::make_unique<GreyConvolution>(params, setup);
}

}  // namespace shoal
