#pragma once

#include <cmath>
#include <string>

#include <shoal/ops/operator.h>

#include "ops/host_device.h"
#include "ops/settings.h"

namespace shoal {

// ReLU and then max pooling. The fusion pass makes it.
inline constexpr const char* kReluMaxPoolingOp = "_shoal_relu_max_pooling";

// Max pooling has a second, hidden output with the layout of the first: the tap of each window that
// won, counted in row-major order through the kernel. It is uint8 if the kernel is small enough,
// and else int32; all ones means that no tap gets a gradient.
struct PoolingParams {
  enum class Type { kMax, kAvg, kSum, kLp };
  enum class Convention { kValid, kFull, kSame };

  // After Init, unless global_pool is set, all three have a value for each spatial axis.
  Shape kernel;
  Shape stride;
  Shape pad;
  Type pool_type = Type::kMax;
  Convention pooling_convention = Convention::kValid;
  bool global_pool = false;
  bool count_include_pad = true;
  int64_t p_value = 0;
  std::string layout;
  bool relu = false;

  void Describe(Settings& settings) {
    settings.Optional("kernel", kernel, "The window, over 1 to 3 axes.");
    settings.Optional("stride", stride, "The step between windows; 1 if empty.");
    settings.Optional("pad", pad, "Padding on both sides; 0 if empty.");
    settings.Choice("pool_type", pool_type, {"max", "avg", "sum", "lp"}, "The reduction.");
    settings.Choice("pooling_convention", pooling_convention, {"valid", "full", "same"},
                    "Whether a window that overhangs the end is dropped (valid) or kept.");
    settings.Optional("global_pool", global_pool, "Uses one window over all of space.");
    settings.Optional("count_include_pad", count_include_pad, "Whether avg counts the padding.");
    settings.Optional("p_value", p_value, "The power for lp: 1, 2 or 3.");
    settings.Optional("layout", layout, "NCW, NCHW or NCDHW.");
    settings.Ignored({"cudnn_off"});
  }
};

// lp pooling is the root of the sum of the powers. As in MXNet, it takes no absolute values.
SHOAL_HOST_DEVICE inline float PoolingPower(float x, int p) {
  return p == 1 ? x : (p == 2 ? x * x : x * x * x);
}
SHOAL_HOST_DEVICE inline float PoolingRoot(float sum, int p) {
  return p == 1 ? sum : (p == 2 ? sqrtf(sum) : cbrtf(sum));
}
// The derivative of the result y by one of its inputs x, for a power of 2 or 3.
SHOAL_HOST_DEVICE inline float PoolingSlope(float x, float y, int p) {
  return y == 0 ? 0 : PoolingPower(x / y, p - 1);
}

// Pooling along one axis.
struct PoolingAxis {
  // The inputs [begin, end) of one window, which starts at `origin`, perhaps in the padding.
  struct Window {
    int64_t origin;
    int64_t begin;
    int64_t end;
    int64_t padded_size;
  };

  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t pad = 0;

  SHOAL_HOST_DEVICE Window At(int64_t position) const {
    const int64_t origin = position * stride - pad;
    const int64_t limit = origin + kernel < input + pad ? origin + kernel : input + pad;
    const int64_t begin = origin > 0 ? origin : 0;
    const int64_t end = limit < input ? limit : input;
    return {origin, begin, end > begin ? end : begin, limit > origin ? limit - origin : 0};
  }
};

// Any pooling as one over three axes, of `planes` blocks of memory with `lanes` channels innermost.
struct PoolingGeometry {
  PoolingGeometry(const PoolingParams& params, const OperatorSetup& setup);

  SHOAL_HOST_DEVICE int64_t input_points() const {
    return depth.input * height.input * width.input;
  }
  SHOAL_HOST_DEVICE int64_t output_points() const {
    return depth.output * height.output * width.output;
  }

  int64_t planes;
  int64_t lanes;
  PoolingAxis depth;
  PoolingAxis height;
  PoolingAxis width;
};

// One window, for a group of channels.
struct PoolingWindow {
  PoolingAxis::Window depth;
  PoolingAxis::Window height;
  PoolingAxis::Window width;
  int64_t input_base;  // The offset of the plane's first point, at the group's first channel.
  int64_t output;      // The offset of the result.

  SHOAL_HOST_DEVICE int32_t TapAt(const PoolingGeometry& geometry, int64_t d, int64_t h,
                                  int64_t w) const {
    const int64_t row = (d - depth.origin) * geometry.height.kernel + h - height.origin;
    return static_cast<int32_t>(row * geometry.width.kernel + w - width.origin);
  }

  // Calls visit(offset of the input, number of the tap).
  template <class Visit>
  SHOAL_HOST_DEVICE void ForEachTap(const PoolingGeometry& geometry, const Visit& visit) const {
    for (int64_t d = depth.begin; d < depth.end; ++d) {
      for (int64_t h = height.begin; h < height.end; ++h) {
        const int64_t row = (d * geometry.height.input + h) * geometry.width.input;
        for (int64_t w = width.begin; w < width.end; ++w) {
          visit(input_base + (row + w) * geometry.lanes, TapAt(geometry, d, h, w));
        }
      }
    }
  }
};

// Every type but max is the root of a sum of powers, which may be divided first.
struct PoolingSum {
  explicit PoolingSum(const PoolingParams& params)
      : power(params.pool_type == PoolingParams::Type::kLp ? static_cast<int>(params.p_value) : 1),
        averages(params.pool_type == PoolingParams::Type::kAvg),
        counts_pad(params.count_include_pad) {}

  SHOAL_HOST_DEVICE float Divisor(const PoolingWindow& window) const {
    if (!averages) return 1;
    const int64_t count = Size(window.depth) * Size(window.height) * Size(window.width);
    return static_cast<float>(count > 1 ? count : 1);
  }
  SHOAL_HOST_DEVICE int64_t Size(const PoolingAxis::Window& window) const {
    return counts_pad ? window.padded_size : window.end - window.begin;
  }

  int power;
  bool averages;
  bool counts_pad;
};

}  // namespace shoal
