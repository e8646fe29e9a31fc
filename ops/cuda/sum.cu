#include "ops/cuda/launch.cuh"
#include "ops/sum.h"

namespace shoal {
namespace {

constexpr int kTermsPerLaunch = 8;

template <class T>
struct SumTerms {
  const T* terms[kTermsPerLaunch];
  int count;
  T* total;

  __device__ void operator()(int64_t i) const {
    T sum = terms[0][i];
#pragma unroll
    for (int term = 1; term < kTermsPerLaunch; ++term) {
      if (term < count) sum += terms[term][i];
    }
    total[i] = sum;
  }
};

template <class T>
void Sum(const RunContext& run, int64_t size, std::span<const void* const> terms, void* total) {
  const void* first = terms[0];
  for (size_t next = 1; next < terms.size(); first = total) {
    SumTerms<T> body{{static_cast<const T*>(first)}, 1, static_cast<T*>(total)};
    while (body.count < kTermsPerLaunch && next < terms.size()) {
      body.terms[body.count++] = static_cast<const T*>(terms[next++]);
    }
    gpu::ForEach(run, size, body);
  }
}

}  // namespace

void SumInOrderGpu(const RunContext& run, DType dtype, int64_t size,
                   std::span<const void* const> terms, void* total) {
  if (dtype == DType::kFloat32) return Sum<float>(run, size, terms, total);
  if (dtype == DType::kFloat64) return Sum<double>(run, size, terms, total);
  if (SizeOf(dtype) == 1) return Sum<uint8_t>(run, size, terms, total);
  if (SizeOf(dtype) == 4) return Sum<uint32_t>(run, size, terms, total);
  Sum<uint64_t>(run, size, terms, total);
}

}  // namespace shoal
