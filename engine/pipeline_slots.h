#pragma once

#include <algorithm>

namespace shoal {

// How many micro-batches a pipeline's stage holds at once, if `depth` stages follow it. One forward
// and one backward need depth + 1. One more lets a transfer pass while both of its ends compute.
constexpr int CountSlots(int depth, int micro_batches) {
  return std::min(micro_batches, depth == 0 ? 1 : depth + 2);
}

}  // namespace shoal
