#pragma once

#include <cstdint>
#include <vector>

#include "worker/report.h"

namespace shoal {

struct StepResult {
  int64_t epoch = 0;  // From 1.
  int64_t step = 0;   // Finished, in the whole run.
  int64_t num_steps = 0;
  Score score;                 // Of this worker's share of the batch.
  int64_t global_samples = 0;  // In the whole job's batch.
  double learning_rate = 0;
};

// Hears how a run goes, on the thread that called Train. What it throws ends the job.
class TrainObserver {
 public:
  virtual ~TrainObserver() = default;

  virtual void OnStep(const StepResult& /*result*/) {}
  // Comes after the epoch's checkpoint. If any worker returns false, all end the run there.
  virtual bool OnEpoch(const Report& /*so_far*/) { return true; }
};

using Observers = std::vector<TrainObserver*>;

}  // namespace shoal
