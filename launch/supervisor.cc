#include "launch/supervisor.h"

#include <sys/wait.h>

#include <algorithm>
#include <deque>

#include "launch/console.h"
#include "launch/failure.h"
#include "launch/output.h"
#include "worker/usage_error.h"

namespace shoal::launch {
namespace {

// For a wrapper's helper, such as tee, to write its last lines after the wrapper has succeeded.
constexpr std::chrono::seconds kLingerTimeout{1};
// Before a restart, nothing that the survivors could save is of use.
constexpr std::chrono::milliseconds kRestartGrace{200};

std::optional<winsize> MeasureTerminal() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0) return std::nullopt;
  return size;
}

class Supervisor final : private EventLoop::Source {
 public:
  Supervisor(EventLoop& loop, Crew& crew, const Supervision& supervision)
      : Source(loop), crew_(crew), supervision_(supervision), console_(loop) {}

  Verdict Run() {
    Verdict verdict = StartAndWatch();
    verdict.started = !relays_.empty();
    verdict.time = Clock::now();
    if (verdict.exit_status == 0) Linger();
    const bool hurries = supervision_.restartable && verdict.fault != Fault::kOwn;
    crew_.End(hurries ? kRestartGrace : kEndGrace);
    HandleEvents();
    for (Relay& relay : relays_) {
      relay.output.Close();
      relay.error.Close();
    }
    loop().DeferTermination(false);
    if (verdict.exit_status == 0) console_.WriteLines(STDERR_FILENO, state_.KeptErrors());
    console_.Finish();
    return verdict;
  }

 private:
  struct Relay {
    Output output;
    Output error;
  };

  Verdict StartAndWatch() {
    try {
      const std::optional<winsize> terminal = MeasureTerminal();
      crew_.Start(terminal);
      state_ = JobState(crew_.tasks());
      if (supervision_.restartable) {
        state_.WatchStops(JobConfig::TimeoutsFromEnvironment().peer_timeout);
      }
      for (const Task& task : crew_.tasks()) AddRelay(task.leads() && terminal);
      while (true) {
        HandleEvents();
        FollowSnapshots();
        if (const auto& cause = loop().interruption()) return {kExitFailure, *cause};
        if (auto verdict = state_.Judge(Clock::now())) return *verdict;
        crew_.ThrowIfLost();
        if (const auto deadline = state_.deadline()) loop().WakeAt(*deadline);
        loop().Turn();
      }
    } catch (const UsageError& error) {
      return {kExitWrongCall, error.what()};
    } catch (const HostLost& error) {
      return {kExitFailure, error.what(), Fault::kLoss};
    } catch (const Error& error) {
      return {kExitFailure, error.what()};
    }
  }

  void FollowSnapshots() {
    const std::optional<pid_t> keeper = state_.snapshot_keeper();
    if (!keeper) return;
    if (!std::exchange(training_, true)) {
      loop().DeferTermination(true);
      crew_.DeferTermination();
      console_.WriteLines(STDERR_FILENO, supervision_.on_training());
    }
    if ((loop().terminating() || evicted_) && !std::exchange(asked_, true))
      crew_.AskToStop(*keeper);
  }

  void AddRelay(bool terminal) {
    const auto filter = [this, task = relays_.size()](std::string_view line) {
      return state_.OnErrorLine(task, line);
    };
    relays_.push_back({Output(console_, STDOUT_FILENO, /*terminal=*/false),
                       Output(console_, STDERR_FILENO, terminal, filter)});
  }

  void HandleEvents() {
    for (const TaskEvent& event : crew_.TakeEvents()) {
      if (event.task >= relays_.size()) continue;  // The start has failed.
      Relay& relay = relays_[event.task];
      Output& output = event.kind == TaskEvent::Kind::kOutput ? relay.output : relay.error;
      if (event.kind == TaskEvent::Kind::kExit) {
        state_.OnExit(Clock::now(), event.task, event.wait_status);
      } else if (event.kind == TaskEvent::Kind::kStop) {
        if (!paused_) state_.OnStop(Clock::now(), event.task, WIFSTOPPED(event.wait_status));
      } else if (event.kind == TaskEvent::Kind::kEviction) {
        evicted_ = true;
      } else if (event.text.empty()) {
        output.Close();
      } else {
        output.PassOn(event.text);
      }
    }
    crew_.Hold(console_.full());
  }

  void Linger() {
    const auto workers_are_quiet = [this] {
      HandleEvents();
      for (size_t task = 0; task < relays_.size(); ++task) {
        const bool open = relays_[task].output.is_open() || relays_[task].error.is_open();
        if (open && crew_.tasks()[task].role == Role::kWorker) return false;
      }
      return true;
    };
    loop().Outlast([&] { return workers_are_quiet() || loop().interruption(); },
                   Clock::now() + kLingerTimeout);
  }

  void BeforeWait() override {}

  void OnSignal(int signal) override {
    if (signal != SIGWINCH) {
      paused_ = signal == SIGTSTP;
      state_.ForgetStops();
      crew_.Pause(paused_);
    } else if (const auto terminal = MeasureTerminal()) {
      crew_.Resize(*terminal);
    }
  }

  Crew& crew_;
  const Supervision& supervision_;
  JobState state_{std::vector<Task>{}};
  Console console_;
  std::deque<Relay> relays_;  // By task.
  bool paused_ = false;
  bool training_ = false;
  bool evicted_ = false;
  bool asked_ = false;
};

}  // namespace

Verdict Supervise(EventLoop& loop, Crew& crew, const Supervision& supervision) {
  return Supervisor(loop, crew, supervision).Run();
}

}  // namespace shoal::launch
