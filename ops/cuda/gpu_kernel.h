#pragma once

#include <cstdint>
#include <initializer_list>

#include <shoal/engine/error.h>
#include <shoal/ops/operator.h>

#include "engine/gpu.h"
#include "ops/families.h"
#include "ops/registry.h"

// What most GPU kernels share.

namespace shoal {

class GpuOperator : public Operator {
 public:
  bool CanReplay() const final { return true; }
};

// Returns the operand's type, and throws unless the kernels compute with it.
inline DType FloatTypeOf(const TensorSpec& spec) {
  const DType dtype = spec.dtype;
  Require(dtype == DType::kFloat32 || dtype == DType::kBfloat16 || dtype == DType::kFloat16,
          "its GPU kernel takes float32, bfloat16 or float16, not ", dtype);
  return dtype;
}

inline void RequireFloat32OnGpu(const char* operand, const TensorSpec& spec) {
  Require(spec.dtype == DType::kFloat32, "its GPU kernel takes ", operand, " in float32, not ",
          spec.dtype);
}

// The libraries' plans are made before the addresses are known, for this alignment.
inline constexpr int kLibraryAlignmentBytes = 16;

inline void RequireLibraryAlignment(std::initializer_list<const void*> places) {
  for (const void* place : places) {
    Require(reinterpret_cast<uintptr_t>(place) % kLibraryAlignmentBytes == 0,
            "one of its arrays is a slice that does not start at a multiple of ",
            kLibraryAlignmentBytes, " bytes; bind a copy of it");
  }
}

// Does nothing if the two are the same memory.
inline void CopyTensor(const RunContext& run, const Tensor& source, const Tensor& target) {
  gpu::Copy(source.memory, target.memory, target.spec->size_bytes(), run.stream);
}

}  // namespace shoal
