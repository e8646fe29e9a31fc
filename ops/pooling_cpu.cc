#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/cpu_kernel.h"
#include "ops/lanes.h"
#include "ops/pooling.h"

namespace shoal {
namespace {

// Calls body.operator()<Width>(window) for every window and group of channels. A plane belongs to
// one thread, which first zeroes its part of `cleared`, if given.
template <class Body>
void ForEachWindow(const PoolingGeometry& geometry, float* cleared, const Body& body) {
  const int64_t plane_size = geometry.input_points() * geometry.lanes;
  ParallelItems(geometry.planes, plane_size, [=](int64_t plane) {
    if (cleared != nullptr)
      std::memset(cleared + plane * plane_size, 0, plane_size * sizeof(float));
    int64_t output = plane * geometry.output_points() * geometry.lanes;
    for (int64_t d = 0; d < geometry.depth.output; ++d) {
      const PoolingAxis::Window depth = geometry.depth.At(d);
      for (int64_t h = 0; h < geometry.height.output; ++h) {
        const PoolingAxis::Window height = geometry.height.At(h);
        for (int64_t w = 0; w < geometry.width.output; ++w, output += geometry.lanes) {
          const PoolingAxis::Window width = geometry.width.At(w);
          ForLaneGroups(geometry.lanes, [&]<int Width>(int64_t first) {
            body.template operator()<Width>(
                PoolingWindow{depth, height, width, plane * plane_size + first, output + first});
          });
        }
      }
    }
  });
}

template <class Tap>
void MaxForward(const PoolingGeometry& geometry, float floor, const float* x, float* y, Tap* taps) {
  ForEachWindow(geometry, nullptr, [=]<int Width>(const PoolingWindow& window) {
    std::array<float, Width> best;
    std::array<int32_t, Width> winner;
    best.fill(floor);
    winner.fill(-1);
    window.ForEachTap(geometry, [&](int64_t input, int32_t tap) {
#pragma omp simd
      for (int lane = 0; lane < Width; ++lane) {
        const float value = x[input + lane];
        // A NaN wins, so that a diverged run is noticed.
        const bool wins = (value > best[lane]) | (value != value);
        best[lane] = wins ? value : best[lane];
        winner[lane] = wins ? tap : winner[lane];
      }
    });
#pragma omp simd
    for (int lane = 0; lane < Width; ++lane) y[window.output + lane] = best[lane];
    for (int lane = 0; lane < Width; ++lane)
      taps[window.output + lane] = static_cast<Tap>(winner[lane]);
  });
}

template <class Tap>
void MaxBackward(const PoolingGeometry& geometry, const float* dy, const Tap* taps, float* dx) {
  ForEachWindow(geometry, dx, [=]<int Width>(const PoolingWindow& window) {
    std::array<float, Width> gradient;
    std::array<int32_t, Width> winner;
    for (int lane = 0; lane < Width; ++lane) gradient[lane] = dy[window.output + lane];
    for (int lane = 0; lane < Width; ++lane) winner[lane] = taps[window.output + lane];
    window.ForEachTap(geometry, [&](int64_t input, int32_t tap) {
#pragma omp simd
      for (int lane = 0; lane < Width; ++lane) {
        dx[input + lane] += winner[lane] == tap ? gradient[lane] : 0;
      }
    });
  });
}

// The commonest pooling, 2x2 with a stride of 2, needs no loops over a window.
bool IsHalving(const PoolingGeometry& geometry, const Tensor& taps) {
  const auto halves = [](const PoolingAxis& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.pad == 0 && axis.input == 2 * axis.output;
  };
  return geometry.depth.input == 1 && geometry.depth.kernel == 1 && geometry.depth.pad == 0 &&
         halves(geometry.height) && halves(geometry.width) && geometry.lanes >= kLanes &&
         taps.spec->dtype == DType::kUint8;
}

using TapLanes [[gnu::vector_size(kLanes * sizeof(int32_t))]] = int32_t;
using TapBytes [[gnu::vector_size(kLanes)]] = uint8_t;

// Calls body(the offsets of the four inputs, that of the output) for kLanes channels at a time. A
// short last group is moved back, so some channels come twice.
template <class Body>
void ForEachHalvingWindow(const PoolingGeometry& geometry, const Body& body) {
  const int64_t lanes = geometry.lanes;
  const int64_t row_size = geometry.width.input * lanes;
  ParallelItems(geometry.planes * geometry.height.output, 2 * row_size, [=](int64_t row) {
    for (int64_t point = 0; point < row_size / 2; point += lanes) {
      for (int64_t group = 0; group < lanes; group += kLanes) {
        const int64_t first = std::min(group, lanes - kLanes);
        const int64_t input = 2 * (row * row_size + point) + first;
        body(std::array{input, input + lanes, input + row_size, input + row_size + lanes},
             row * (row_size / 2) + point + first);
      }
    }
  });
}

void HalveForward(const PoolingGeometry& geometry, float floor, const float* x, float* y,
                  uint8_t* taps) {
  ForEachHalvingWindow(geometry, [=](const std::array<int64_t, 4>& inputs, int64_t output) {
    Lanes best = Lanes{} + floor;
    TapLanes winner = TapLanes{} - 1;
    for (int tap = 0; tap < 4; ++tap) {
      Lanes value;
      Load(x + inputs[tap], value);
      const TapLanes wins = (value > best) | (value != value);
      best = wins ? value : best;
      winner = wins ? tap : winner;
    }
    Store(best, y + output);
    using Parts [[gnu::vector_size(sizeof(TapLanes))]] = uint8_t;
    static_assert(std::endian::native == std::endian::little);
    const auto parts = reinterpret_cast<Parts>(winner);
    const TapBytes bytes = __builtin_shufflevector(parts, parts, 0, 4, 8, 12, 16, 20, 24, 28);
    std::memcpy(taps + output, &bytes, sizeof bytes);
  });
}

void HalveBackward(const PoolingGeometry& geometry, const float* dy, const uint8_t* taps,
                   float* dx) {
  ForEachHalvingWindow(geometry, [=](const std::array<int64_t, 4>& inputs, int64_t output) {
    TapLanes winner;
    for (int lane = 0; lane < kLanes; ++lane) winner[lane] = taps[output + lane];
    Lanes gradient;
    Load(dy + output, gradient);
    for (int tap = 0; tap < 4; ++tap) Store(winner == tap ? gradient : Lanes{}, dx + inputs[tap]);
  });
}

class PoolingCpu final : public Operator {
 public:
  PoolingCpu(const PoolingParams& params, const OperatorSetup& setup)
      : params_(params), geometry_(params, setup), rule_(params) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    if (params_.pool_type == PoolingParams::Type::kMax) {
      const float floor = params_.relu ? 0 : std::numeric_limits<float>::lowest();
      const Tensor& taps = args.outputs[1];
      if (IsHalving(geometry_, taps)) {
        HalveForward(geometry_, floor, x, y, taps.data<uint8_t>());
      } else if (taps.spec->dtype == DType::kUint8) {
        MaxForward(geometry_, floor, x, y, taps.data<uint8_t>());
      } else {
        MaxForward(geometry_, floor, x, y, taps.data<int32_t>());
      }
    } else {
      SumForward(x, y);
    }
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    if (params_.pool_type != PoolingParams::Type::kMax) {
      SumBackward(dy, args.inputs[0].data(), args.outputs[0].data(), dx);
    } else if (IsHalving(geometry_, args.outputs[1])) {
      HalveBackward(geometry_, dy, args.outputs[1].data<uint8_t>(), dx);
    } else if (args.outputs[1].spec->dtype == DType::kUint8) {
      MaxBackward(geometry_, dy, args.outputs[1].data<uint8_t>(), dx);
    } else {
      MaxBackward(geometry_, dy, args.outputs[1].data<int32_t>(), dx);
    }
  }

 private:
  void SumForward(const float* x, float* y) const {
    ForEachWindow(geometry_, nullptr,
                  [=, this, p = rule_.power]<int Width>(const PoolingWindow& window) {
                    std::array<float, Width> sum{};
                    window.ForEachTap(geometry_, [&](int64_t input, int32_t /*tap*/) {
#pragma omp simd
                      for (int lane = 0; lane < Width; ++lane)
                        sum[lane] += PoolingPower(x[input + lane], p);
                    });
                    const float divisor = rule_.Divisor(window);
                    for (int lane = 0; lane < Width; ++lane) {
                      y[window.output + lane] = PoolingRoot(sum[lane] / divisor, p);
                    }
                  });
  }

  // x and y are null unless the power is above 1.
  void SumBackward(const float* dy, const float* x, const float* y, float* dx) const {
    ForEachWindow(geometry_, dx,
                  [=, this, p = rule_.power]<int Width>(const PoolingWindow& window) {
                    const float divisor = rule_.Divisor(window);
                    window.ForEachTap(geometry_, [&](int64_t input, int32_t /*tap*/) {
                      for (int lane = 0; lane < Width; ++lane) {
                        const float slope =
                            p == 1 ? 1 : PoolingSlope(x[input + lane], y[window.output + lane], p);
                        dx[input + lane] += dy[window.output + lane] / divisor * slope;
                      }
                    });
                  });
  }

  PoolingParams params_;
  PoolingGeometry geometry_;
  PoolingSum rule_;
};

}  // namespace

void RegisterPoolingCpu(Registry& registry) {
  registry.AddKernel<PoolingParams, PoolingCpu>(DeviceType::kCpu);
}

}  // namespace shoal
