#include "data/image_kernels.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

// Each version gives the same bits, since nothing is fused or reordered.
#if defined(__x86_64__) && !defined(SHOAL_BASELINE_ISA)
#define SHOAL_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define SHOAL_VECTORIZED
#endif

namespace shoal {
namespace {

constexpr std::array<float, 3> kLuma = {0.299F, 0.587F, 0.114F};

// One axis of a view, in the image's pixels, and of the raster that covers it.
struct Axis {
  double start = 0;
  double length = 0;
  int image_extent = 0;
  int raster_start = 0;
  int raster_extent = 0;
  int reduction = 1;
  bool reversed = false;
};

// For each of the sample's pixels along an axis, the raster's pixel before it and the weight of the
// one after. Only those in [begin, end) lie in the image.
struct Taps {
  void Set(const Axis& axis, int count) {
    before.resize(count);
    weight.resize(count);
    begin = end = 0;
    const double step = axis.length / count;
    const double shrink = 1.0 / axis.reduction;
    for (int i = 0; i < count; ++i) {
      const double centre = axis.start + ((axis.reversed ? count - 1 - i : i) + 0.5) * step;
      if (centre < 0 || centre >= axis.image_extent) continue;
      const double place =
          std::clamp((centre - axis.raster_start) * shrink - 0.5, 0.0, axis.raster_extent - 1.0);
      before[i] = static_cast<int>(place);
      weight[i] = static_cast<float>(place - before[i]);
      if (end == 0) begin = i;
      end = i + 1;
    }
  }

  int size() const { return end - begin; }

  std::vector<int> before;
  std::vector<float> weight;
  int begin = 0;
  int end = 0;
};

float Blend(float first, float second, float weight) { return first + (second - first) * weight; }

float ByteOf(uint32_t word, unsigned index) {
  return static_cast<float>(static_cast<int>(word >> (8 * index) & 0xFFU));
}

// Copying each pair of neighbours first leaves a loop that the compiler can vectorise.
SHOAL_VECTORIZED void ScaleColourRow(const uint8_t* __restrict row, const int* __restrict before,
                                     const float* __restrict weight, int64_t count,
                                     uint32_t* __restrict pairs, float* __restrict red,
                                     float* __restrict green, float* __restrict blue) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) std::memcpy(pairs + 2 * i, row + 4 * int64_t{before[i]}, 8);
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t left = pairs[2 * i];
    const uint32_t right = pairs[2 * i + 1];
    red[i] = Blend(ByteOf(left, 0), ByteOf(right, 0), weight[i]);
    green[i] = Blend(ByteOf(left, 1), ByteOf(right, 1), weight[i]);
    blue[i] = Blend(ByteOf(left, 2), ByteOf(right, 2), weight[i]);
  }
}

SHOAL_VECTORIZED void ScaleGreyRow(const uint8_t* __restrict row, const int* __restrict before,
                                   const float* __restrict weight, int64_t count,
                                   uint32_t* __restrict pairs, float* __restrict grey) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(pairs + i, row + before[i], 4);
  for (int64_t i = 0; i < count; ++i) {
    grey[i] = Blend(ByteOf(pairs[i], 0), ByteOf(pairs[i], 1), weight[i]);
  }
}

SHOAL_VECTORIZED void BlendRows(const float* upper, const float* lower, float weight, float mean,
                                float factor, int64_t count, float* __restrict target) {
  for (int64_t i = 0; i < count; ++i) {
    target[i] = (Blend(upper[i], lower[i], weight) - mean) * factor;
  }
}

// A raster's rows, scaled to the sample's width. It keeps an even row and an odd one, which is all
// that the rows of a sample need on their way down.
class ScaledRows {
 public:
  void Start(int64_t count) {
    count_ = count;
    pairs_.resize(2 * count);
    for (Slot& slot : slots_) {
      slot.row = -1;
      slot.values.resize(3 * count);
    }
  }

  // One channel after the other.
  const float* Get(const Raster& raster, const Taps& columns, int row) {
    Slot& slot = slots_[row % 2];
    float* values = slot.values.data();
    if (std::exchange(slot.row, row) == row) return values;
    const int* before = &columns.before[columns.begin];
    const float* weight = &columns.weight[columns.begin];
    if (raster.channels == 1) {
      ScaleGreyRow(raster.row(row), before, weight, count_, pairs_.data(), values);
    } else {
      ScaleColourRow(raster.row(row), before, weight, count_, pairs_.data(), values,
                     values + count_, values + 2 * count_);
    }
    return values;
  }

 private:
  struct Slot {
    int row = -1;
    std::vector<float> values;
  };

  int64_t count_ = 0;
  std::vector<uint32_t> pairs_;
  std::array<Slot, 2> slots_;
};

float Saturate(float value) { return std::min(std::max(value, 0.0F), 255.0F); }

SHOAL_VECTORIZED void ScaleAround(float centre, float factor, int64_t count, float* values) {
  for (int64_t i = 0; i < count; ++i) values[i] = Saturate(Blend(centre, values[i], factor));
}

SHOAL_VECTORIZED void ScaleAroundLuma(float factor, int64_t count, float* __restrict red,
                                      float* __restrict green, float* __restrict blue) {
  for (int64_t i = 0; i < count; ++i) {
    const float luma = kLuma[0] * red[i] + kLuma[1] * green[i] + kLuma[2] * blue[i];
    red[i] = Saturate(Blend(luma, red[i], factor));
    green[i] = Saturate(Blend(luma, green[i], factor));
    blue[i] = Saturate(Blend(luma, blue[i], factor));
  }
}

// In fixed point, whose sum does not depend on its order.
SHOAL_VECTORIZED float MeanOf(const float* values, int64_t count) {
  constexpr float kUnit = 256;
  int64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<int>(values[i] * kUnit);
  return static_cast<float>(sum) / kUnit / static_cast<float>(count);
}

SHOAL_VECTORIZED void NormalizePlane(float mean, float factor, int64_t count, float* values) {
  for (int64_t i = 0; i < count; ++i) values[i] = (values[i] - mean) * factor;
}

}  // namespace

void Resample(const Raster& raster, const View& view, const PixelScaling& normalization,
              const Planes& planes) {
  thread_local Taps columns;
  thread_local Taps rows;
  thread_local ScaledRows scaled;
  const auto& [mean, factor] = normalization;
  const Box& box = view.box;
  columns.Set({box.x, box.width, view.image.width, raster.left, raster.width, raster.reduction,
               view.mirrored},
              planes.width);
  rows.Set({box.y, box.height, view.image.height, raster.top, raster.height, raster.reduction},
           planes.height);
  const int64_t count = columns.size();
  if (count < planes.width || rows.size() < planes.height) {
    for (int channel = 0; channel < planes.channels; ++channel) {
      std::fill_n(planes.plane(channel), planes.plane_size(),
                  (view.fill_value - mean[channel]) * factor[channel]);
    }
  }
  scaled.Start(count);
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    const float* upper = scaled.Get(raster, columns, rows.before[y]);
    const float* lower =
        rows.weight[y] > 0 ? scaled.Get(raster, columns, rows.before[y] + 1) : upper;
    for (int channel = 0; channel < planes.channels; ++channel) {
      BlendRows(upper + channel * count, lower + channel * count, rows.weight[y], mean[channel],
                factor[channel], count, planes.plane(channel) + y * planes.width + columns.begin);
    }
  }
}

void ScaleBrightness(const Planes& planes, float factor) {
  ScaleAround(0, factor, planes.channels * planes.plane_size(), planes.values);
}

void ScaleContrast(const Planes& planes, float factor) {
  float luma = 0;
  for (int channel = 0; channel < planes.channels; ++channel) {
    const float weight = planes.channels == 1 ? 1 : kLuma[channel];
    luma += weight * MeanOf(planes.plane(channel), planes.plane_size());
  }
  ScaleAround(luma, factor, planes.channels * planes.plane_size(), planes.values);
}

void ScaleSaturation(const Planes& planes, float factor) {
  if (planes.channels == 1) return;
  ScaleAroundLuma(factor, planes.plane_size(), planes.plane(0), planes.plane(1), planes.plane(2));
}

void Normalize(const Planes& planes, const PixelScaling& normalization) {
  for (int channel = 0; channel < planes.channels; ++channel) {
    NormalizePlane(normalization.mean[channel], normalization.factor[channel], planes.plane_size(),
                   planes.plane(channel));
  }
}

Raster RoundToPixels(const Planes& planes, PixelBuffer& buffer) {
  Raster raster{.channels = planes.channels, .width = planes.width, .height = planes.height};
  raster.Allocate(buffer);
  const int step = raster.pixel_bytes();
  for (int channel = 0; channel < planes.channels; ++channel) {
    const float* values = planes.plane(channel);
    for (int64_t i = 0; i < planes.plane_size(); ++i) {
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): no value is negative.
      raster.pixels[i * step + channel] = static_cast<uint8_t>(values[i] + 0.5F);
    }
  }
  return raster;
}

}  // namespace shoal
