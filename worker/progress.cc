#include "worker/progress.h"

#include <fmt/core.h>
#include <glog/logging.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace shoal {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(250);
constexpr int kMinBarColumns = 5;
constexpr int kMaxBarColumns = 30;
constexpr const char* kEraseLine = "\r\033[K";

std::string FormatRate(double samples_per_second) {
  return fmt::format("{:.{}f} samples/s", samples_per_second, samples_per_second < 100 ? 1 : 0);
}

double Seconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string FormatProgressLine(const ProgressState& state) {
  return fmt::format("epoch {}/{}, step {}/{}: loss {:.4f}, accuracy {:.4f}, {}, {} left",
                     state.epoch, state.num_epochs, state.step, state.num_steps, state.score.loss(),
                     state.score.accuracy(), FormatRate(state.samples_per_second),
                     FormatDuration(state.seconds_left));
}

}  // namespace

StatusLine::StatusLine() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

// Filling the last column would wrap the line on some terminals.
int StatusLine::columns() {
  winsize size{};
  return (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80) - 1;
}

void StatusLine::Draw(const std::string& text) {
  std::fputs((kEraseLine + text).c_str(), stderr);
  drawn_ = true;
}

void StatusLine::Erase() {
  if (drawn_) std::fputs(kEraseLine, stderr);
  drawn_ = false;
}

std::string FormatDuration(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e15));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string FormatBar(const std::string& left, double share, const std::string& right,
                      int columns) {
  // Room for the numbers to grow, so that the bar does not change its width with them.
  const int room = columns - static_cast<int>(left.size() + std::max<size_t>(right.size(), 48)) - 3;
  const int width = std::min(room, kMaxBarColumns);
  std::string bar;
  if (width >= kMinBarColumns) {
    bar = fmt::format("[{:<{}}] ", std::string(static_cast<size_t>(share * width), '#'), width);
  }
  return (left + bar + right).substr(0, columns);
}

std::string FormatProgressBar(const ProgressState& state, int columns) {
  const double share = static_cast<double>(state.step) / static_cast<double>(state.num_steps);
  const std::string left = fmt::format("epoch {}/{} ", state.epoch, state.num_epochs);
  const std::string right = fmt::format(
      "{:3}%  loss {:.3f}  {}  {} left", static_cast<int>(100 * share), state.score.loss(),
      FormatRate(state.samples_per_second), FormatDuration(state.seconds_left));
  return FormatBar(left, share, right, columns);
}

Progress::Progress(const ProgressOptions& options)
    : options_(options),
      state_{.num_epochs = options.num_epochs,
             .step = options.first_step,
             .num_steps = options.num_steps} {}

void Progress::StartEpoch(int64_t epoch) {
  state_.epoch = epoch;
  window_start_ = Clock::now();
  window_rows_ = 0;
}

void Progress::FinishStep(const Score& score, int64_t global_rows) {
  ++state_.step;
  state_.score += score;
  window_rows_ += global_rows;
  const Clock::time_point now = Clock::now();
  const bool first = state_.step == options_.first_step + 1;
  const bool due = bar_.on_terminal()
                       ? options_.rank == 0 && (first || now - window_start_ >= kRedrawInterval)
                       : state_.step % options_.steps_per_line == 0;
  if (due && state_.score.samples > 0) Show(now);
}

void Progress::Show(Clock::time_point now) {
  state_.samples_per_second = static_cast<double>(window_rows_) / Seconds(now - window_start_);
  state_.seconds_left = Seconds(now - start_) /
                        static_cast<double>(state_.step - options_.first_step) *
                        static_cast<double>(state_.num_steps - state_.step);
  if (bar_.on_terminal()) {
    bar_.Draw(FormatProgressBar(state_, StatusLine::columns()));
  } else {
    LOG(INFO) << FormatProgressLine(state_);
  }
  state_.score = {};
  window_start_ = now;
  window_rows_ = 0;
}

}  // namespace shoal
