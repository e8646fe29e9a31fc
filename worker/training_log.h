#pragma once

#include <chrono>
#include <filesystem>

#include "worker/event_file.h"
#include "worker/train_observer.h"

namespace shoal {

// What --logdir writes: a run's curves, for TensorBoard.
class TrainingLog final : public TrainObserver {
 public:
  // A point is the mean of at most `most_steps_per_point` steps.
  TrainingLog(const std::filesystem::path& folder, int64_t most_steps_per_point)
      : file_(folder), most_steps_per_point_(most_steps_per_point) {}

  void OnStep(const StepResult& result) override;
  bool OnEpoch(const Report& so_far) override;

 private:
  using Clock = std::chrono::steady_clock;

  EventFile file_;
  int64_t most_steps_per_point_;
  bool started_ = false;
  // Since the last point. The time is unset until the first step after a pause.
  Score score_;
  std::optional<Clock::time_point> timed_since_;
  int64_t timed_samples_ = 0;
};

}  // namespace shoal
