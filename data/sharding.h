#pragma once

#include <cstdint>
#include <vector>

#include "engine/range.h"

namespace shoal {

// A permutation of [0, size) that depends on nothing but the arguments.
std::vector<uint32_t> ShuffledOrder(int64_t size, uint64_t seed, int64_t epoch);

// How a job walks through a data set: each step takes the next global batch, or what is left, and
// splits it evenly between the workers.
struct Sharding {
  int64_t num_samples = 0;
  int64_t global_batch_size = 1;
  int num_workers = 1;
  int rank = 0;

  int64_t steps_per_epoch() const;
  // Places in the epoch's order. `step` counts from the start of the epoch.
  Range GlobalBatch(int64_t step) const;
  // Places in that global batch; in the last step there may be none.
  Range WorkerPart(int64_t step) const;
};

}  // namespace shoal
