#include "ops/cpu_kernel.h"

#include <cstring>

#include <shoal/engine/error.h>

namespace shoal {

void RequireFloat32(const OperatorSetup& setup) {
  for (const TensorSpec& input : setup.inputs) {
    Require(input.dtype == DType::kFloat32, "its CPU kernel takes float32, not ", input.dtype);
  }
}

void CopyBytes(const void* source, void* target, int64_t bytes) {
  if (source == target) return;
  ParallelRanges(bytes / 4 + 1, 1, [=](int64_t begin, int64_t end) {
    const int64_t first = std::min(begin * 4, bytes);
    std::memcpy(static_cast<std::byte*>(target) + first,
                static_cast<const std::byte*>(source) + first, std::min(end * 4, bytes) - first);
  });
}

void ZeroBytes(void* target, int64_t bytes) { std::memset(target, 0, bytes); }

}  // namespace shoal
