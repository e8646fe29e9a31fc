#include "launch/job_state.h"

#include <sys/wait.h>

#include <algorithm>

#include "engine/text.h"
#include "launch/failure.h"
#include "net/core.h"

namespace shoal::launch {
namespace {

// A process warns its peers before it exits, so they can be gone first. This is how long the
// supervisor waits for it, and it passes in full only if that process is frozen.
constexpr std::chrono::seconds kCauseTimeout{1};
// For the servers and the scheduler to follow the last worker.
constexpr std::chrono::seconds kFinishTimeout{7};
constexpr size_t kMaxMessageBytes = 1 << 16;
constexpr size_t kMaxLastLineBytes = 500;

void AppendLine(std::string& message, std::string_view line) {
  if (message.size() > kMaxMessageBytes) return;
  message.append(message.empty() ? "" : "\n").append(line);
}

}  // namespace

JobState::JobState(const std::vector<Task>& tasks) : running_(tasks.size()) {
  for (const Task& task : tasks) {
    if (task.role == Role::kWorker && !first_worker_) first_worker_ = processes_.size();
    processes_.push_back({.task = {.role = task.role,
                                   .rank = task.rank,
                                   .host = task.host,
                                   .runs_ranks = task.runs_ranks}});
    running_workers_ += task.role == Role::kWorker;
  }
}

bool JobState::OnErrorLine(size_t task, std::string_view line) {
  Process& process = processes_[task];
  const std::optional<Notice> notice = Notice::Parse(line);
  if (!notice) {
    if (!Trim(line).empty()) process.last_line = Trim(line).substr(0, kMaxLastLineBytes);
    return true;
  }
  // Only an error has several lines. The rest are repeats, or come from other ranks.
  const auto keep = [&notice](std::string& kept, bool every_line = false) {
    if (kept.empty() || every_line) AppendLine(kept, notice->text);
  };
  switch (notice->kind) {
    case Notice::Kind::kError:
      keep(process.error, /*every_line=*/!process.task.runs_ranks);
      break;
    case Notice::Kind::kStopped:
      keep(process.peer_error);
      break;
    case Notice::Kind::kInterrupted:
      keep(process.interruption);
      break;
    case Notice::Kind::kAborted:
      keep(process.abort_cause);
      break;
    case Notice::Kind::kSnapshots:
      if (task == first_worker_) snapshot_keeper_ = ParseNumber<pid_t>(notice->text).value_or(0);
      break;
    case Notice::Kind::kJoined:
      return !OnJoined(process, notice->text);
  }
  return false;
}

// Returns whether that process is one to tell.
bool JobState::OnJoined(Process& teller, std::string_view rank) {
  if (teller.task.runs_ranks) return teller.joined = true;
  if (teller.task.role != Role::kScheduler) return false;
  const std::optional<int> number = ParseNumber<int>(rank);
  for (Process& other : processes_) {
    if (other.task.role == Role::kWorker && other.task.rank == number) other.joined = true;
  }
  anyone_joined_ = true;
  return true;
}

void JobState::OnExit(Clock::time_point now, size_t task, int wait_status) {
  Process& process = processes_[task];
  process.wait_status = wait_status;
  stops_.erase(task);
  --running_;
  running_workers_ -= process.task.role == Role::kWorker;
  if (process.failed()) {
    if (failures_.empty()) deadline_ = now + kCauseTimeout;
    failures_.push_back(task);
  }
  if (running_workers_ == 0 && !deadline_) deadline_ = now + kFinishTimeout;
}

void JobState::OnStop(Clock::time_point now, size_t task, bool stopped) {
  stops_.erase(task);
  if (stopped && patience_) stops_[task] = now;
}

std::optional<Clock::time_point> JobState::deadline() const {
  std::optional<Clock::time_point> first = deadline_;
  for (const auto& [task, since] : stops_) {
    const Clock::time_point due = since + patience_.value_or(std::chrono::milliseconds());
    first = std::min(due, first.value_or(due));
  }
  return first;
}

std::optional<Verdict> JobState::Judge(Clock::time_point now) const {
  if (auto verdict = FindLoss(now)) return verdict;
  if (auto verdict = FindOwnFailure()) return verdict;
  if (auto verdict = FindAbsentWorker()) return verdict;
  // Servers that no worker came to would wait on.
  const bool over = running_ == 0 || (running_workers_ == 0 && !anyone_joined_);
  if (over && failures_.empty()) return Verdict{};
  if (over || (deadline_ && now >= *deadline_)) return BlameWithoutOwnFailure();
  return std::nullopt;
}

std::string JobState::KeptErrors() const {
  std::string lines;
  for (const Process& process : processes_) {
    lines += Notice{Notice::Kind::kError, process.error}.Format();
    lines += Notice{Notice::Kind::kStopped, process.peer_error}.Format();
  }
  return lines;
}

// SIGABRT is how an uncaught exception ends a program. A shell adds 128 to its child's signal.
bool JobState::Process::was_lost() const {
  if (!interruption.empty()) return failed();
  if (!failed() || !error.empty() || !peer_error.empty()) return false;
  if (task.runs_ranks && joined) return true;  // Its ranks would have told of their own errors.
  const int status = wait_status.value_or(0);
  if (WIFSIGNALED(status)) return WTERMSIG(status) != SIGABRT;
  return WEXITSTATUS(status) == 128 + SIGKILL || WEXITSTATUS(status) == 128 + SIGTERM;
}

std::optional<Verdict> JobState::FindLoss(Clock::time_point now) const {
  for (const size_t task : failures_) {
    if (!processes_[task].was_lost()) continue;
    Verdict verdict = processes_[task].Blame();
    verdict.fault = Fault::kLoss;
    return verdict;
  }
  for (const auto& [task, since] : stops_) {
    if (!patience_ || now - since < *patience_) continue;
    return Verdict{kExitFailure,
                   StrCat(processes_[task].task.name(), " is frozen: it has been stopped for ",
                          protocol::FormatSeconds(*patience_), " (SHOAL_PEER_TIMEOUT)"),
                   Fault::kLoss};
  }
  return std::nullopt;
}

Verdict JobState::Process::Blame() const {
  if (!interruption.empty()) return {kExitFailure, interruption};
  if (!error.empty()) {
    const bool wrong_call =
        failed() && WIFEXITED(*wait_status) && WEXITSTATUS(*wait_status) == kExitWrongCall;
    const std::string how = failed() ? DescribeStatus(*wait_status) : "failed";
    return {wrong_call ? kExitWrongCall : kExitFailure,
            task.runs_ranks ? error : StrCat(task.name(), " ", how, ": ", error)};
  }
  const int status = wait_status.value_or(0);
  std::string cause = StrCat(task.name(), " ", DescribeStatus(status));
  // Other programs end their complaint with the gist. A signal from outside leaves no complaint.
  if (!last_line.empty() && (WIFEXITED(status) || WTERMSIG(status) == SIGABRT)) {
    cause += "; its last line was: " + last_line;
  }
  return {kExitFailure, cause};
}

std::optional<Verdict> JobState::FindOwnFailure() const {
  for (const size_t task : failures_) {
    if (!processes_[task].followed()) return processes_[task].Blame();
  }
  return std::nullopt;
}

std::optional<Verdict> JobState::FindAbsentWorker() const {
  if (!anyone_joined_) return std::nullopt;
  for (const Process& process : processes_) {
    if (process.task.role != Role::kWorker || process.joined || process.wait_status != 0) continue;
    if (!process.error.empty()) return process.Blame();
    return Verdict{kExitFailure, StrCat(process.task.name(), " exited with status 0 without ",
                                        "joining the job, which other workers wait in")};
  }
  return std::nullopt;
}

Verdict JobState::BlameWithoutOwnFailure() const {
  // The process is slow to exit, or a wrapper has hidden its status.
  for (const Process& process : processes_) {
    if (!process.error.empty()) return process.Blame();
  }
  for (const Process& process : processes_) {
    if (!process.abort_cause.empty()) return {kExitFailure, process.abort_cause};
  }
  if (!failures_.empty()) {
    return {kExitFailure, processes_[failures_.front()].peer_error, Fault::kPeer};
  }
  const auto late = std::find_if(processes_.begin(), processes_.end(),
                                 [](const Process& process) { return !process.wait_status; });
  return {kExitFailure,
          StrCat(late->task.name(), " was still running ", kFinishTimeout.count(),
                 " s after the last worker had exited"),
          Fault::kLoss};
}

}  // namespace shoal::launch
