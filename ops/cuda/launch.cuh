#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include <shoal/engine/engine.h>

#include "engine/cuda/check.h"
#include "engine/rounding.h"

namespace shoal::gpu {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;

inline int64_t CountMultiprocessors(int device) {
  int count = 0;
  Check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device),
        "counting multiprocessors");
  return count;
}

// For a kernel whose blocks go on to further work when they have done their own.
inline unsigned LimitBlocks(const RunContext& run, int64_t wanted) {
  return static_cast<unsigned>(std::min(wanted, 64 * CountMultiprocessors(run.ctx.id)));
}

template <class... Parameters, class... Arguments>
void Launch(const RunContext& run, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
            const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = blocks;
  config.blockDim = threads;
  config.stream = static_cast<cudaStream_t>(run.stream);
  Check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads) ForEachKernel(int64_t count, Body body) {
  const int64_t stride = int64_t{gridDim.x} * kBlockThreads;
  for (int64_t i = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; i < count; i += stride) {
    body(i);
  }
}

// Calls body(i) on the GPU for each i below `count`, in any order.
template <class Body>
void ForEach(const RunContext& run, int64_t count, const Body& body) {
  if (count == 0) return;
  Launch(run, ForEachKernel<Body>, LimitBlocks(run, DivideUp(count, kBlockThreads)), kBlockThreads,
         count, body);
}

}  // namespace shoal::gpu
