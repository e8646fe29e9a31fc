#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "kvstore/row_store.h"
#include "worker/snapshot_file.h"
#include "worker/snapshot_search.h"

namespace shoal {

// What a worker has written of the tables for one snapshot.
struct WrittenRows {
  // Blocks until the files are on disk. Throws if any could not be written.
  void Commit() const;

  SnapshotEntries entries;  // For the worker's part.
  std::vector<std::unique_ptr<SnapshotFileWriter>> files;
  std::exception_ptr failure;
};

// Tables in snapshots. Each server's share of a table is a chain of files: one with all its rows,
// and then one with the changes for each later snapshot. A snapshot has hard links to the earlier
// files, and so stands on its own. Every worker makes the same calls, after a barrier.
class TableSnapshots {
 public:
  // `tables` must outlive it.
  TableSnapshots(RowStore& tables, Party party) : tables_(tables), party_(std::move(party)) {}

  // Blocks while it streams the rows of this worker's servers. Throws if one is not finite.
  WrittenRows Write(const std::filesystem::path& snapshot);
  // `step_scale` multiplies the optimizer's count of steps.
  void Restore(const std::filesystem::path& snapshot, const SnapshotEntries& entries,
               double step_scale);

 private:
  // As a part has it.
  struct Chain {
    protocol::TableState state;
    int64_t table = 0;
    int64_t server = 0;
    int64_t files = 0;
    int64_t records = 0;
  };

  bool LinkEarlierFiles(const Chain& chain, const std::filesystem::path& snapshot) const;
  Chain Extend(Chain chain, const protocol::TableState& state,
               const std::filesystem::path& snapshot, WrittenRows& written);
  void Replay(const Chain& chain, int64_t table, const std::filesystem::path& snapshot);

  RowStore& tables_;
  Party party_;
  // Of the last snapshot that this run has written.
  std::filesystem::path last_snapshot_;
  int64_t last_edition_ = -1;
  std::map<std::pair<int64_t, int>, Chain> chains_;  // By table and server.
};

}  // namespace shoal
