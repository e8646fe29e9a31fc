#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "worker/score.h"

namespace shoal {

// The last line of a terminal on stderr, drawn again and again.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { Erase(); }

  bool on_terminal() const { return on_terminal_; }
  static int columns();
  void Draw(const std::string& text);
  void Erase();

 private:
  bool on_terminal_;
  bool drawn_ = false;
};

// "1:02:03", or under an hour "2:03".
std::string FormatDuration(double seconds);
// A bar that is `share` full, if there is room between the texts; at most `columns` characters.
std::string FormatBar(const std::string& left, double share, const std::string& right, int columns);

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

  void StartEpoch(int64_t epoch);
  // `score` is this worker's, and `global_rows` counts the whole job's samples.
  void FinishStep(const Score& score, int64_t global_rows);
  // Call it before logging anything.
  void EraseBar() { bar_.Erase(); }

 private:
  using Clock = std::chrono::steady_clock;

  void Show(Clock::time_point now);

  ProgressOptions options_;
  StatusLine bar_;
  ProgressState state_;
  Clock::time_point start_ = Clock::now();
  // Since the last display.
  Clock::time_point window_start_;
  int64_t window_rows_ = 0;
};

}  // namespace shoal
