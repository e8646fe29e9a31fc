#include "worker/corrupt_count.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

// Every worker's numbers, by sums in which each fills only its own places.
std::vector<double> Gather(const std::vector<double>& own, KVStore& store) {
  std::vector<double> counts(store.num_workers());
  counts[store.rank()] = static_cast<double>(own.size());
  counts = store.SumOverWorkers(counts);
  const auto count_before = [&counts](int rank) {
    return static_cast<int64_t>(std::accumulate(counts.begin(), counts.begin() + rank, 0.0));
  };
  const int64_t first = count_before(store.rank());
  const int64_t total = count_before(store.num_workers());
  std::vector<double> all;
  for (int64_t start = 0; start < total; start += kMostCorruptImages) {
    std::vector<double> part(std::min(kMostCorruptImages, total - start));
    for (int64_t i = 0; i < std::ssize(part); ++i) {
      const int64_t place = start + i - first;
      if (0 <= place && place < std::ssize(own)) part[i] = own[place];
    }
    part = store.SumOverWorkers(part);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace

int64_t CountCorruptImages(const ImageFlags& flags, const TrainingData& data, KVStore& store) {
  const int64_t limit = flags.max_corrupt_images.value_or(0);
  if (limit == 0) return 0;
  const std::vector<int64_t> skipped = data.train->ListSkipped();
  std::vector<double> own(skipped.begin(), skipped.end());
  if (data.validation != nullptr) {
    for (const int64_t index : data.validation->ListSkipped()) {
      own.push_back(static_cast<double>(data.train->size() + index));
    }
  }
  // An image goes to another worker in each epoch, and counts once.
  const std::vector<double> all = Gather(own, store);
  const int64_t count = std::ssize(std::set(all.begin(), all.end()));
  Require(count <= limit, "the job has met ", count,
          " corrupt images, which the warnings above "
          "name, but --max-corrupt-images is ",
          limit);
  return count;
}

}  // namespace shoal
