#pragma once

#include <memory>

#include "worker/problem.h"
#include "worker/score.h"
#include "worker/snapshot_keeper.h"
#include "worker/split_plan.h"

namespace shoal {

// What `shoal train` keeps in its snapshots beside the arrays. Without --snapshot-dir it keeps
// nothing, and gives what suits a first run.
class Resumption {
 public:
  // Blocks for the other workers. Throws if the snapshots are of another model or run.
  Resumption(const TrainOptions& options, const Problem& problem, const Party& party);

  // Null without snapshots.
  SnapshotKeeper* keeper() const { return keeper_.get(); }
  int64_t first_step() const { return first_step_; }
  // The run's first, however many workers it has now.
  int64_t global_batch_size() const { return global_batch_size_; }

  // Fixes what `auto` has chosen before, if the workers and their flags are the same.
  void RecallLayout(PlaceWishes& wishes) const;
  void KeepLayout(const Layout& layout);

  // The whole job's, so far in the epoch.
  Score RecallScore() const;
  void KeepScore(const Score& score);

 private:
  std::string Recall(const std::string& note) const;

  std::unique_ptr<SnapshotKeeper> keeper_;
  int64_t first_step_ = 0;
  int64_t global_batch_size_;
  std::string placement_flags_;
};

}  // namespace shoal
