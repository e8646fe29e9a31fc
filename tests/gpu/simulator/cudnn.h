#pragma once

#include <cstdint>
#include <map>

namespace shoal::simulator {

// The simulated cuDNN's engines, in the order that its heuristics propose them.
enum class CudnnEngine {
  kUnbuildable,
  kLossy,  // The quickest of all, but it rounds its inputs.
  kUnrunnable,
  kUnordered,
  kOrdered,  // The only deterministic one that works, and the slowest.
  kFastest,  // The only one that takes attention.
  kGreedy,   // Quicker still, for a workspace of 1 GiB.
};

// How often each has been enqueued since the last call.
std::map<CudnnEngine, int64_t> TakeCudnnRuns();

}  // namespace shoal::simulator
