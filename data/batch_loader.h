#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include <shoal/engine/ndarray.h>

#include "data/dataset.h"
#include "data/sharding.h"

namespace shoal {

// One worker's samples for one step, as float32 on the host. There may be none.
struct Batch {
  NDArray data;              // (rows, values of a sample)
  NDArray labels;            // (rows, labels of a sample)
  int64_t first_sample = 0;  // The place of the first row in the global batch.
  int64_t length = 0;        // That sequences are padded to, on every worker; 0 for other samples.
  // Instead of all that, for a data set with ids: their indices, and those of the epoch's next
  // step.
  std::vector<int64_t> samples;
  std::vector<int64_t> next_samples;

  int64_t rows() const { return labels.shape()[0]; }
  Batch Slice(Range part) const {
    return {data.Slice(part.begin, part.end), labels.Slice(part.begin, part.end),
            first_sample + part.begin, length};
  }
};

// Fills a ring of arrays in engine tasks, so a caller that queues steps ahead gets them
// prefetched. Sequences are batched with others of their bucket; where one bucket does not fill a
// global batch, the next joins it. Use it from one thread.
class BatchLoader {
 public:
  // Takes the samples in their stored order until Shuffle is called. `host` is the CPU, or pinned
  // memory.
  BatchLoader(std::shared_ptr<const Dataset> dataset, const Sharding& sharding, Engine& engine,
              Context host = {});

  const Sharding& sharding() const { return sharding_; }
  // The rows of this worker's largest batch.
  int64_t max_rows() const { return sharding_.WorkerPart(0).size(); }

  void Shuffle(uint64_t seed, int64_t epoch);

  // Of all workers, without padding.
  int64_t CountGlobalLabels(int64_t step_in_epoch) const;

  // Does not block. Push every task that reads the batch before the next call.
  Batch Load(int64_t step_in_epoch);

 private:
  std::vector<int64_t> ListSamples(int64_t step_in_epoch) const;

  std::shared_ptr<const Dataset> dataset_;
  Sharding sharding_;
  std::shared_ptr<const std::vector<uint32_t>> order_;  // Null for the stored order.
  int64_t epoch_ = 0;
  std::array<Batch, 2> ring_;
  size_t num_loaded_ = 0;
};

}  // namespace shoal
