#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/posix.h"
#include "launch/task.h"

namespace shoal::launch {

enum class Fault {
  kOwn,   // An error, which a restart would only repeat.
  kLoss,  // A process or host has died, frozen or been told to leave.
  kPeer,  // Processes have missed another, and nothing more is known.
};

// How a job ended.
struct Verdict {
  int exit_status = 0;
  std::string cause;  // Empty after a success.
  Fault fault = Fault::kOwn;
  bool started = true;  // Whether its processes were.
  Clock::time_point time;
};

// Decides from what a job's processes say, and from how they end, when the job is over and why.
// It owns no process, descriptor or clock. A task is named by its index.
class JobState {
 public:
  explicit JobState(const std::vector<Task>& tasks);

  // Returns whether to show the line: notices are kept back, so that a cause is shown only once.
  bool OnErrorLine(size_t task, std::string_view line);
  // After the task's last line, and after all that the scheduler had said by then.
  void OnExit(Clock::time_point now, size_t task, int wait_status);

  // After the first of these, a task that stays stopped for `patience` is frozen.
  void WatchStops(std::chrono::milliseconds patience) { patience_ = patience; }
  void OnStop(Clock::time_point now, size_t task, bool stopped);
  void ForgetStops() { stops_.clear(); }

  // The first worker's process, once it has announced snapshots.
  std::optional<pid_t> snapshot_keeper() const { return snapshot_keeper_; }

  // Empty while the job should go on.
  std::optional<Verdict> Judge(Clock::time_point now) const;
  // When Judge gives a verdict even if nothing more happens.
  std::optional<Clock::time_point> deadline() const;

  // The errors that were kept back, as lines. After a success no verdict tells of them.
  std::string KeptErrors() const;

 private:
  struct Process {
    bool failed() const { return wait_status.value_or(0) != 0; }
    // It failed, but only because another had.
    bool followed() const { return !peer_error.empty() && error.empty(); }
    bool was_lost() const;
    Verdict Blame() const;

    Task task;
    bool joined = false;
    std::optional<int> wait_status;
    std::string interruption;
    std::string error;
    std::string peer_error;
    std::string abort_cause;
    std::string last_line;
  };

  bool OnJoined(Process& teller, std::string_view rank);
  std::optional<Verdict> FindLoss(Clock::time_point now) const;
  std::optional<Verdict> FindOwnFailure() const;
  std::optional<Verdict> FindAbsentWorker() const;
  Verdict BlameWithoutOwnFailure() const;

  std::vector<Process> processes_;
  std::vector<size_t> failures_;  // In the order of their exits.
  std::optional<size_t> first_worker_;
  size_t running_ = 0;
  size_t running_workers_ = 0;
  bool anyone_joined_ = false;
  std::optional<Clock::time_point> deadline_;
  std::optional<std::chrono::milliseconds> patience_;
  std::map<size_t, Clock::time_point> stops_;  // Since when.
  std::optional<pid_t> snapshot_keeper_;
};

}  // namespace shoal::launch
