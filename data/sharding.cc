#include "data/sharding.h"

#include <algorithm>
#include <numeric>

#include "engine/random.h"

namespace shoal {

std::vector<uint32_t> ShuffledOrder(int64_t size, uint64_t seed, int64_t epoch) {
  const RandomStream stream{
      .seed = seed, .purpose = RandomPurpose::kShuffle, .step = static_cast<uint32_t>(epoch)};
  std::vector<uint32_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  // std::shuffle's result differs between standard libraries.
  for (int64_t last = size - 1; last > 0; --last) {
    const auto bits = stream.Bits(last, 0);
    const uint64_t draw = uint64_t{bits.v[0]} << 32U | bits.v[1];
    std::swap(order[last], order[draw % (last + 1)]);
  }
  return order;
}

int64_t Sharding::steps_per_epoch() const {
  return (num_samples + global_batch_size - 1) / global_batch_size;
}

Range Sharding::GlobalBatch(int64_t step) const {
  return {step * global_batch_size, std::min(num_samples, (step + 1) * global_batch_size)};
}

Range Sharding::WorkerPart(int64_t step) const {
  return SplitEvenly(GlobalBatch(step).size(), num_workers, rank);
}

}  // namespace shoal
