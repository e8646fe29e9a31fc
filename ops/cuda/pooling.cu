#include <cfloat>

#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/packs.cuh"
#include "ops/pooling.h"

// A thread makes one pack of results. Backward gathers from the windows that cover its input, so it
// needs no atomic sums and gives the same bits in every run.

namespace shoal {
namespace {

using gpu::Load;
using gpu::Pack;

// Where an element of an input or output lies.
struct Place {
  __device__ Place(int64_t offset, int64_t lanes, int64_t depth, int64_t height, int64_t width) {
    int64_t rest = offset / lanes;
    lane = offset - rest * lanes;
    w = rest % width;
    rest /= width;
    h = rest % height;
    rest /= height;
    d = rest % depth;
    plane = rest / depth;
  }

  int64_t plane;
  int64_t d;
  int64_t h;
  int64_t w;
  int64_t lane;
};

__device__ PoolingWindow WindowOf(const PoolingGeometry& g, int64_t output) {
  const Place at(output, g.lanes, g.depth.output, g.height.output, g.width.output);
  return {g.depth.At(at.d), g.height.At(at.h), g.width.At(at.w),
          at.plane * g.input_points() * g.lanes + at.lane, output};
}

// The windows along an axis that cover an input.
struct Covering {
  __device__ Covering(const PoolingAxis& axis, int64_t input)
      : begin(input + axis.pad < axis.kernel ? 0
                                             : (input + axis.pad - axis.kernel) / axis.stride + 1),
        end(std::min((input + axis.pad) / axis.stride + 1, axis.output)) {}

  int64_t begin;
  int64_t end;
};

// Calls visit(window, number of the tap that is this input).
template <class Visit>
__device__ void ForEachCovering(const PoolingGeometry& g, int64_t input, const Visit& visit) {
  const Place at(input, g.lanes, g.depth.input, g.height.input, g.width.input);
  const Covering depths(g.depth, at.d);
  const Covering heights(g.height, at.h);
  const Covering widths(g.width, at.w);
  for (int64_t d = depths.begin; d < depths.end; ++d) {
    for (int64_t h = heights.begin; h < heights.end; ++h) {
      const int64_t row = ((at.plane * g.depth.output + d) * g.height.output + h) * g.width.output;
      for (int64_t w = widths.begin; w < widths.end; ++w) {
        const PoolingWindow window{g.depth.At(d), g.height.At(h), g.width.At(w), 0,
                                   (row + w) * g.lanes + at.lane};
        visit(window, window.TapAt(g, at.d, at.h, at.w));
      }
    }
  }
}

template <class T, int Width>
__device__ void StoreFloats(T* place, const float (&values)[Width]) {
  Pack<T, Width> pack;
  for (int lane = 0; lane < Width; ++lane) pack.Set(lane, values[lane]);
  gpu::Store(place, pack);
}

template <class T, int Width, class Tap>
struct MaxForward {
  PoolingGeometry geometry;
  float floor;
  const T* x;
  T* y;
  Tap* taps;

  __device__ void operator()(int64_t index) const {
    float best[Width];
    Pack<Tap, Width> winner;
    for (int lane = 0; lane < Width; ++lane) {
      best[lane] = floor;
      winner.lanes[lane] = static_cast<Tap>(-1);
    }
    WindowOf(geometry, index * Width).ForEachTap(geometry, [&](int64_t input, int32_t tap) {
      const auto values = Load<Width>(x + input);
      for (int lane = 0; lane < Width; ++lane) {
        // A NaN wins, so that a diverged run is noticed.
        if (values[lane] > best[lane] || values[lane] != values[lane]) {
          best[lane] = values[lane];
          winner.lanes[lane] = static_cast<Tap>(tap);
        }
      }
    });
    StoreFloats(y + index * Width, best);
    gpu::Store(taps + index * Width, winner);
  }
};

template <class T, int Width, class Tap>
struct MaxBackward {
  PoolingGeometry geometry;
  const T* dy;
  const Tap* taps;
  T* dx;

  __device__ void operator()(int64_t index) const {
    float sum[Width] = {};
    ForEachCovering(geometry, index * Width, [&](const PoolingWindow& window, int32_t tap) {
      const auto winner = Load<Width>(taps + window.output);
      const auto gradient = Load<Width>(dy + window.output);
      for (int lane = 0; lane < Width; ++lane) {
        sum[lane] += winner.lanes[lane] == tap ? gradient[lane] : 0;
      }
    });
    StoreFloats(dx + index * Width, sum);
  }
};

template <class T, int Width>
struct SumForward {
  PoolingGeometry geometry;
  PoolingSum rule;
  const T* x;
  T* y;

  __device__ void operator()(int64_t index) const {
    float sum[Width] = {};
    const PoolingWindow window = WindowOf(geometry, index * Width);
    window.ForEachTap(geometry, [&](int64_t input, int32_t /*tap*/) {
      const auto values = Load<Width>(x + input);
      for (int lane = 0; lane < Width; ++lane) sum[lane] += PoolingPower(values[lane], rule.power);
    });
    const float divisor = rule.Divisor(window);
    for (float& value : sum) value = PoolingRoot(value / divisor, rule.power);
    StoreFloats(y + index * Width, sum);
  }
};

template <class T, int Width>
struct SumBackward {
  PoolingGeometry geometry;
  PoolingSum rule;
  const T* dy;
  const T* x;  // These two are null unless the power is above 1.
  const T* y;
  T* dx;

  __device__ void operator()(int64_t index) const {
    float sum[Width] = {};
    ForEachCovering(geometry, index * Width, [&](const PoolingWindow& window, int32_t /*tap*/) {
      const auto gradient = Load<Width>(dy + window.output);
      if (rule.power == 1) {
        const float share = 1 / rule.Divisor(window);
        for (int lane = 0; lane < Width; ++lane) sum[lane] += gradient[lane] * share;
        return;
      }
      const auto input = Load<Width>(x + index * Width);
      const auto output = Load<Width>(y + window.output);
      for (int lane = 0; lane < Width; ++lane) {
        sum[lane] += gradient[lane] * PoolingSlope(input[lane], output[lane], rule.power);
      }
    });
    StoreFloats(dx + index * Width, sum);
  }
};

class PoolingGpu final : public GpuOperator {
 public:
  PoolingGpu(const PoolingParams& params, const OperatorSetup& setup)
      : geometry_(params, setup),
        rule_(params),
        dtype_(FloatTypeOf(setup.inputs[0])),
        is_max_(params.pool_type == PoolingParams::Type::kMax),
        floor_(params.relu ? 0 : -FLT_MAX) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Tensor& x = args.inputs[0];
    const Tensor& y = args.outputs[0];
    const Tensor& taps = args.outputs.back();
    const auto run = [&]<class T, int Width>(Pack<T, Width>) {
      const auto launch = [&](const auto& body) {
        gpu::ForEach(context.run, y.size() / Width, body);
      };
      if (!is_max_) return launch(SumForward<T, Width>{geometry_, rule_, x.data<T>(), y.data<T>()});
      WithTaps(taps, [&]<class Tap>(Tap* winners) {
        launch(MaxForward<T, Width, Tap>{geometry_, floor_, x.data<T>(), y.data<T>(), winners});
      });
    };
    gpu::WithPack(dtype_, geometry_.lanes, {x.memory, y.memory, taps.memory}, run);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Tensor& dy = args.output_grads[0];
    const Tensor& dx = args.input_grads[0];
    const Tensor& x = args.inputs[0];
    const Tensor& kept = args.outputs.back();  // The taps, or y.
    const auto run = [&]<class T, int Width>(Pack<T, Width>) {
      const auto launch = [&](const auto& body) {
        gpu::ForEach(context.run, dx.size() / Width, body);
      };
      if (!is_max_) {
        return launch(SumBackward<T, Width>{geometry_, rule_, dy.data<T>(), x.data<T>(),
                                            kept.data<T>(), dx.data<T>()});
      }
      WithTaps(kept, [&]<class Tap>(Tap* winners) {
        launch(MaxBackward<T, Width, Tap>{geometry_, dy.data<T>(), winners, dx.data<T>()});
      });
    };
    gpu::WithPack(dtype_, geometry_.lanes, {dy.memory, dx.memory, x.memory, kept.memory}, run);
  }

 private:
  template <class Use>
  static void WithTaps(const Tensor& taps, const Use& use) {
    if (taps.spec->dtype == DType::kUint8) return use(taps.data<uint8_t>());
    use(taps.data<int32_t>());
  }

  PoolingGeometry geometry_;
  PoolingSum rule_;
  DType dtype_;
  bool is_max_;
  float floor_;
};

}  // namespace

void RegisterPoolingGpu(Registry& registry) {
  registry.AddKernel<PoolingParams, PoolingGpu>(DeviceType::kGpu);
}

}  // namespace shoal
