#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "worker/score.h"

namespace shoal {

struct ProgressState {
  int64_t epoch = 0;  // From 1.
  int64_t num_epochs = 0;
  int64_t step = 0;  // Finished, in the whole run.
  int64_t num_steps = 0;
  Score score;  // Of the latest steps.
  double samples_per_second = 0;
  double seconds_left = 0;
};

// At most `columns` characters.
std::string FormatProgressBar(const ProgressState& state, int columns);
std::string FormatProgressLine(const ProgressState& state);

struct ProgressOptions {
  int64_t num_epochs = 0;
  int64_t num_steps = 0;
  int64_t steps_per_line = 0;  // In a log.
  int rank = 0;
  int64_t first_step = 0;  // Those before it were another run's.
};

// Shows how training goes. On a terminal rank 0 draws a bar and the others are silent; anywhere
// else each worker logs lines.
class Progress {
 public:
  explicit Progress(const ProgressOptions& options);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { EraseBar(); }

  void StartEpoch(int64_t epoch);
  // `score` is this worker's, and `global_rows` counts the whole job's samples.
  void FinishStep(const Score& score, int64_t global_rows);
  // Call it before logging anything.
  void EraseBar();

 private:
  using Clock = std::chrono::steady_clock;

  void Show(Clock::time_point now);

  ProgressOptions options_;
  bool on_terminal_;
  bool bar_drawn_ = false;
  ProgressState state_;
  Clock::time_point start_ = Clock::now();
  // Since the last display.
  Clock::time_point window_start_;
  int64_t window_rows_ = 0;
};

}  // namespace shoal
