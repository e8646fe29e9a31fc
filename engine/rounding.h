#pragma once

#include <cstdint>

namespace shoal {

// How many groups of `group` hold `count`. `count` is at least 0, and `group` at least 1.
constexpr int64_t DivideUp(int64_t count, int64_t group) { return (count + group - 1) / group; }

// The least multiple of `step` that is at least `count`.
constexpr int64_t RoundUp(int64_t count, int64_t step) { return DivideUp(count, step) * step; }

}  // namespace shoal
