#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

// Stands in for the CUDA runtime, so that the code above it runs on a machine without a GPU. A
// program that links these objects finds them before those of the real libraries.
//
// It is as unforgiving as CUDA allows. A stream does nothing until somebody waits for it, so a
// missing dependency gives a wrong result. A GPU's memory starts as NaN, and faults when the host,
// or a GPU without peer access, touches it. A captured graph keeps the arguments that it was given.
//
// SHOAL_SIMULATED_GPUS sets the number of GPUs; the default is 2.

namespace shoal::simulator {

inline constexpr int64_t kMemoryBytes = int64_t{2} << 30;

// Adds work to a stream of the current device, or to its capture, and returns what a launch would.
// Work runs under the simulator's lock, so it must not call CUDA.
cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work);
// Likewise for work that waits for something else: it is tried again until it returns true. In
// between, the other streams get their turn.
cudaError_t EnqueuePolled(cudaStream_t stream, std::function<bool()> attempt);

// For work, which otherwise takes no time by the clock of CUDA's events.
void AdvanceClock(float milliseconds);

// Counts of calls since the program started.
struct Calls {
  int64_t launches = 0;  // Outside graphs.
  int64_t graph_launches = 0;
  int64_t synchronizations = 0;
};
Calls CountCalls();

}  // namespace shoal::simulator
