#pragma once

#include <chrono>
#include <deque>
#include <future>
#include <optional>

#include <shoal/worker/snapshots.h>

#include "kvstore/store_base.h"
#include "net/termination.h"
#include "worker/snapshot_lock.h"
#include "worker/snapshot_search.h"
#include "worker/table_snapshots.h"

namespace shoal {

// Snapshots, in the finer steps that `shoal train` needs. Every worker makes the same calls.
class SnapshotKeeper {
 public:
  // Blocks. Locks the folder, and finds the snapshot to resume from.
  SnapshotKeeper(SnapshotOptions options, Party party);

  // That snapshot's. There are none without one.
  const Texts& notes() const { return resumed_notes_; }
  int64_t step() const { return step_; }
  // For the snapshots to come.
  void SetNote(const std::string& name, std::string text) { notes_[name] = std::move(text); }
  // Before Start. A schedule counts updates, so the counts of a snapshot that had another number
  // of them in each step are scaled.
  void SetUpdatesPerStep(int64_t updates);

  // Blocks. Restores the store and the arrays, which must outlive the calls below.
  void Start(StoreBase& store, WorkerArrays arrays, Engine& engine);
  // Returns whether all workers must now call Take.
  bool FinishStep();
  // Does nothing if this step has its snapshot.
  void Take();
  // Blocks until the last one is on disk.
  void Close();

 private:
  using Clock = std::chrono::steady_clock;

  void Restore(const FoundSnapshot& snapshot);
  void ReportStart(SnapshotLock& lock) const;
  bool Vote(bool wanted);
  Manifest MakeManifest() const;
  bool AwaitWrite();
  [[noreturn]] void StopJob();

  SnapshotOptions options_;
  Party party_;
  SnapshotFolder folder_;
  std::optional<SnapshotLock> lock_;  // Worker 0's.
  uint32_t token_ = 0;
  std::optional<FoundSnapshot> found_;
  Texts resumed_notes_;
  Texts notes_;

  StoreBase* store_ = nullptr;
  Engine* engine_ = nullptr;
  WorkerArrays arrays_;
  std::optional<TableSnapshots> tables_;
  std::optional<OptimizerSpec> first_optimizer_;
  std::optional<TerminationWatch> watch_;

  size_t num_keys_ = 0;
  double count_scale_ = 1;

  int64_t step_ = 0;
  int64_t taken_step_ = 0;
  Clock::time_point taken_time_;
  std::deque<NDArray> votes_;
  std::future<bool> write_;  // Whether this worker's part was written.
};

}  // namespace shoal
