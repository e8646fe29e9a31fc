#pragma once

#include "ops/cuda/launch.cuh"
#include "ops/cuda/packs.cuh"

namespace shoal::gpu {

template <int Width, class Function, class Out, class In, bool Binary>
struct MapPack {
  Function function;
  Out* out;
  const In* first;
  const In* second;

  __device__ void operator()(int64_t index) const {
    const Pack<In, Width> a = Load<Width>(first + index * Width);
    Pack<Out, Width> result;
    if constexpr (Binary) {
      const Pack<In, Width> b = Load<Width>(second + index * Width);
      for (int lane = 0; lane < Width; ++lane) result.Set(lane, function(a[lane], b[lane]));
    } else {
      for (int lane = 0; lane < Width; ++lane) result.Set(lane, function(a[lane]));
    }
    Store(out + index * Width, result);
  }
};

// out[i] = function(first[i]), or function(first[i], second[i]). `out` may be an input.
template <class Function, class Out, class In, class... Second>
void MapElements(const RunContext& run, int64_t size, const Function& function, Out* out,
                 const In* first, const Second*... second) {
  constexpr int kWidth = kPackBytes / std::max(sizeof(Out), sizeof(In));
  constexpr bool kBinary = sizeof...(second) == 1;
  if (size % kWidth == 0 && AllowPacks({out, first, second...})) {
    ForEach(run, size / kWidth,
            MapPack<kWidth, Function, Out, In, kBinary>{function, out, first, second...});
  } else {
    ForEach(run, size, MapPack<1, Function, Out, In, kBinary>{function, out, first, second...});
  }
}

}  // namespace shoal::gpu
