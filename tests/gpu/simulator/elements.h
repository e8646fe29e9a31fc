#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include <shoal/engine/dtype.h>

namespace shoal::simulator {

// An array of any of the three float types.
struct Elements {
  float operator[](int64_t i) const {
    if (dtype == DType::kBfloat16) return static_cast<const __nv_bfloat16*>(memory)[i];
    if (dtype == DType::kFloat16) return static_cast<const __half*>(memory)[i];
    return static_cast<const float*>(memory)[i];
  }

  void Set(int64_t i, float value) const {
    void* place = const_cast<void*>(memory);
    if (dtype == DType::kBfloat16) {
      static_cast<__nv_bfloat16*>(place)[i] = value;
    } else if (dtype == DType::kFloat16) {
      static_cast<__half*>(place)[i] = value;
    } else {
      static_cast<float*>(place)[i] = value;
    }
  }

  const void* memory;
  DType dtype;
};

}  // namespace shoal::simulator
