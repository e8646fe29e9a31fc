#pragma once

#include <cstdint>
#include <functional>

namespace shoal {

// Calls body(i) for each i in [0, count) on up to `threads` of OpenMP's threads. Rethrows the
// failure of the lowest i; the calls after it may not have been made.
void ForEachInParallel(int64_t count, int threads, const std::function<void(int64_t)>& body);

}  // namespace shoal
