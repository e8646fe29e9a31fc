#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

// Runs a kernel's threads on the host: one block at a time, and each thread until it has to wait.

// NOLINTBEGIN(readability-identifier-naming)
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace shoal::simulator {

cudaError_t LaunchThreads(const cudaLaunchConfig_t& config, std::function<void()> thread);

// For a kernel's thread. A wait that the others never join stops the program.
void WaitForBlock();
// Returns what the thread gave whose place in the warp differs in the bits of `gap`.
uint64_t SwapInWarp(uint64_t value, int gap);

}  // namespace shoal::simulator
