#pragma once

#include <atomic>
#include <string>

#include <shoal/graph/imperative.h>

namespace shoal::test {

// What the kernels of the operator test_square have done.
struct SquareCounts {
  std::atomic<int> kernels_made = 0;
  std::atomic<int> kernels_alive = 0;
  std::atomic<int> forward_runs = 0;
  std::atomic<int> overlaps = 0;  // Calls that began while their kernel was busy.
};

SquareCounts& GetSquareCounts();

// Calls a user's operator, x * x, whose kernel keeps x for Backward itself. With the setting
// `async` it runs on a thread of its own, with `fail` it fails, and it ignores all others.
NDArray Square(const NDArray& x, const Attributes& settings = {}, const CallOptions& options = {});

}  // namespace shoal::test
