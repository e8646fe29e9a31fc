#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include <shoal/engine/dtype.h>

// Kernels compute in float whatever the stored type, and move up to 16 bytes in one instruction.

namespace shoal::gpu {

inline constexpr size_t kPackBytes = 16;

template <class T, int Width>
struct alignas(std::min(kPackBytes, sizeof(T) * Width)) Pack {
  T lanes[Width];

  __device__ float operator[](int lane) const { return static_cast<float>(lanes[lane]); }
  __device__ void Set(int lane, float value) { lanes[lane] = static_cast<T>(value); }
};

template <int Width, class T>
__device__ Pack<T, Width> Load(const T* place) {
  return *reinterpret_cast<const Pack<T, Width>*>(place);
}

template <class T, int Width>
__device__ void Store(T* place, const Pack<T, Width>& pack) {
  *reinterpret_cast<Pack<T, Width>*>(place) = pack;
}

// A view of an array may start anywhere.
inline bool AllowPacks(std::initializer_list<const void*> places) {
  return std::all_of(places.begin(), places.end(), [](const void* place) {
    return reinterpret_cast<uintptr_t>(place) % kPackBytes == 0;
  });
}

// Calls use(T{}) with the type of an operand that has passed FloatTypeOf.
template <class Use>
void WithFloatType(DType dtype, const Use& use) {
  if (dtype == DType::kBfloat16) return use(__nv_bfloat16{});
  if (dtype == DType::kFloat16) return use(__half{});
  use(float{});
}

// Calls use(Pack<T, Width>{}) with the widest pack for runs of `count` elements at these places.
template <class Use>
void WithPack(DType dtype, int64_t count, std::initializer_list<const void*> places,
              const Use& use) {
  WithFloatType(dtype, [&]<class T>(T) {
    constexpr int kWidth = kPackBytes / sizeof(T);
    if (count % kWidth == 0 && AllowPacks(places)) return use(Pack<T, kWidth>{});
    use(Pack<T, 1>{});
  });
}

}  // namespace shoal::gpu
