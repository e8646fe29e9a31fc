#pragma once

#include <cstdint>
#include <optional>

#include <shoal/kvstore/kvstore.h>

#include "data/batch_loader.h"
#include "ops/optimizer.h"
#include "worker/problem.h"
#include "worker/progress.h"
#include "worker/recipe.h"
#include "worker/replica.h"
#include "worker/report.h"
#include "worker/resumption.h"
#include "worker/score.h"
#include "worker/throughput.h"
#include "worker/weight_sync.h"

namespace shoal {

// A worker's part in a job: the store, and how many workers hold one replica between them.
struct Team {
  int replicas() const { return store.num_workers() / replica_size; }
  Sharding ShardingOf(const Dataset& dataset) const;

  KVStore& store;
  Resumption& resumption;
  int replica_size = 1;
  Context host;  // Where batches lie on their way to the devices.
};

// One worker's training loop. Its thread only queues work, a few steps ahead of the engine. The
// arguments must outlive it, and both calls block for the other workers.
class Trainer {
 public:
  Trainer(const TrainOptions& options, const Problem& problem, Engine& engine, const Team& team,
          Replica& replica);

  Report Run(const Observers& observers);

 private:
  OptimizerSpec AgreeOnOptimizer();
  void StartSnapshots();
  void TrainEpoch(int64_t epoch, Progress& progress);
  void TrainSteps(Range steps, Progress& progress);
  void Announce(int64_t step, const Score& score, int64_t global_samples);
  bool AllGoOn(const Report& report);
  void SumScores();
  Score Validate();
  Score SumOverWorkers(const Score& score);

  const TrainOptions& options_;
  const Problem& problem_;
  Engine& engine_;
  Team team_;
  KVStore& store_;
  Replica& replica_;
  BatchLoader train_loader_;
  std::optional<BatchLoader> validation_loader_;
  RunLength length_;
  OptimizerSpec optimizer_spec_;
  std::unique_ptr<Optimizer> optimizer_;  // For its schedule; the store runs its own.
  WeightSync sync_;
  Observers observers_;
  Throughput throughput_;
  // The epoch's score so far is the sum of the first, and of every replica's second.
  Score summed_score_;
  Score own_score_;
};

}  // namespace shoal
