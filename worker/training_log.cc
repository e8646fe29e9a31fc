#include "worker/training_log.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

constexpr int64_t kLeastPoints = 200;

void AddScore(const std::string& part, const Score& score, int64_t top_k,
              EventFile::Scalars& scalars) {
  if (score.samples == 0) return;
  scalars.emplace_back(part + "/loss", score.loss());
  scalars.emplace_back(part + "/accuracy", score.accuracy());
  if (top_k > 0) scalars.emplace_back(part + "/top_k_accuracy", score.top_k_accuracy());
}

}  // namespace

void TrainingLog::OnStep(const StepResult& result) {
  if (!std::exchange(started_, true)) file_.StartAt(result.step);
  const Clock::time_point now = Clock::now();
  score_ += result.score;
  if (timed_since_) {
    timed_samples_ += result.global_samples;
  } else {
    timed_since_ = now;
  }
  const int64_t steps_per_point =
      std::clamp<int64_t>(result.num_steps / kLeastPoints, 1, most_steps_per_point_);
  if (result.step % steps_per_point != 0 && result.step != result.num_steps) return;

  EventFile::Scalars scalars = {{"train/learning_rate", result.learning_rate}};
  AddScore("train", std::exchange(score_, {}), 0, scalars);
  const std::chrono::duration<double> elapsed = now - *std::exchange(timed_since_, now);
  if (const int64_t samples = std::exchange(timed_samples_, 0); samples > 0) {
    scalars.emplace_back("train/samples_per_second",
                         static_cast<double>(samples) / elapsed.count());
  }
  file_.Add(result.step, scalars);
}

bool TrainingLog::OnEpoch(const Report& so_far) {
  timed_since_.reset();
  timed_samples_ = 0;
  EventFile::Scalars scalars;
  AddScore("epoch", so_far.train, so_far.top_k, scalars);
  if (so_far.validation) AddScore("validation", *so_far.validation, so_far.top_k, scalars);
  if (so_far.validation_auc) scalars.emplace_back("validation/auc", *so_far.validation_auc);
  file_.Add(so_far.steps, scalars);
  return true;
}

}  // namespace shoal
