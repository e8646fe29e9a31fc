#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "worker/snapshot_folder.h"

namespace shoal {

// The workers that keep snapshots together.
struct Party {
  // For a KVStore, which must outlive the result.
  template <class Store>
  static Party Of(Store& store) {
    return {store.rank(), store.num_workers(),
            [&store](const std::vector<double>& numbers) { return store.SumOverWorkers(numbers); }};
  }

  bool leads() const { return rank == 0; }

  int rank = 0;
  int count = 1;
  std::function<std::vector<double>(const std::vector<double>&)> sum;
};

struct FoundSnapshot {
  SnapshotId id;
  Manifest manifest;
};

// Every worker calls it, and it blocks while they check the parts between them. Gives the newest
// snapshot that is whole, after setting aside those that are not. Throws if it is of another job.
std::optional<FoundSnapshot> FindSnapshot(const SnapshotFolder& folder, const Texts& identity,
                                          const Party& party);

}  // namespace shoal
