#include <shoal/engine/error.h>

#include "engine/gpu.h"
#include "ops/cpu_kernel.h"
#include "ops/sum.h"

namespace shoal {
namespace {

template <class T>
void Sum(int64_t size, std::span<const void* const> terms, void* total) {
  T* out = static_cast<T*>(total);
  const T* sum = static_cast<const T*>(terms[0]);
  for (const void* term : terms.subspan(1)) {
    const T* next = static_cast<const T*>(term);
    ParallelElements(size, [=](int64_t i) { out[i] = static_cast<T>(sum[i] + next[i]); });
    sum = out;
  }
}

using SumFunction = void (*)(int64_t, std::span<const void* const>, void*);

// Signed integers are summed as unsigned ones, which wrap instead of overflowing.
SumFunction SumOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return Sum<float>;
    case DType::kFloat64:
      return Sum<double>;
    case DType::kInt8:
    case DType::kUint8:
      return Sum<uint8_t>;
    case DType::kInt32:
    case DType::kUint32:
      return Sum<uint32_t>;
    case DType::kInt64:
    case DType::kUint64:
      return Sum<uint64_t>;
    default:
      return nullptr;
  }
}

}  // namespace

bool CanSum(DType dtype) { return SumOf(dtype) != nullptr; }

void SumInOrder(const RunContext& run, DType dtype, int64_t size,
                std::span<const void* const> terms, void* total) {
  if (terms.size() == 1) {
    if (run.ctx.is_gpu()) return gpu::Copy(terms[0], total, size * SizeOf(dtype), run.stream);
    return CopyBytes(terms[0], total, size * SizeOf(dtype));
  }
  Require(CanSum(dtype), "arrays of ", dtype, " cannot be summed; use float32");
  if (run.ctx.is_gpu()) return SumInOrderGpu(run, dtype, size, terms, total);
  SumOf(dtype)(size, terms, total);
}

}  // namespace shoal
