#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstring>

#include "gpu/simulator/threads.h"

// Included before each .cu file, so that the host's compiler can build it.

#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

inline void __syncthreads() { shoal::simulator::WaitForBlock(); }

inline void atomicAdd(float* target, float value) { *target += value; }

template <class T>
T __shfl_xor_sync(unsigned /*whole_warp*/, T value, int gap) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = shoal::simulator::SwapInWarp(bits, gap);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class Kernel, class... Arguments>
cudaError_t LaunchOnHost(const cudaLaunchConfig_t* config, Kernel kernel,
                         const Arguments&... arguments) {
  return shoal::simulator::LaunchThreads(*config, [=] { kernel(arguments...); });
}
#define cudaLaunchKernelEx LaunchOnHost
