#include "launch/local_crew.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/wait.h>
#include <termios.h>

#include <utility>

#include "launch/process_tree.h"
#include "launch/spawn.h"

namespace shoal::launch {
namespace {

Pipe OpenTerminal(const winsize& size) {
  int master = -1;
  int slave = -1;
  Checked(openpty(&master, &slave, nullptr, nullptr, &size), "open a pseudo-terminal");
  termios settings{};
  tcgetattr(slave, &settings);
  cfmakeraw(&settings);
  tcsetattr(slave, TCSANOW, &settings);
  for (const int fd : {master, slave}) fcntl(fd, F_SETFD, FD_CLOEXEC);
  return {Fd(master), Fd(slave)};
}

}  // namespace

void LocalCrew::Start(std::optional<winsize> terminal) {
  const Fd nothing(Checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Task& task = tasks_[index];
    if (task.leads()) trace_ = ExpectedTrace(task);
    Pipe output = Pipe::Open();
    Pipe error = task.leads() && terminal ? OpenTerminal(*terminal) : Pipe::Open();
    SpawnOptions options{.variables = task.variables,
                         .input = task.leads() ? input_ : nothing.get(),
                         .output = output.writer.get(),
                         .error = error.writer.get()};
    if (task.role == Role::kScheduler) {
      options.kept_fd = listener_;
      options.variables["SHOAL_LISTEN_FD"] = std::to_string(listener_);
    }
    task_of_[Spawn(task.command, "as " + task.name(), options)] = index;
    streams_.push_back({Stream{TaskEvent::Kind::kOutput, index, std::move(output.reader)},
                        Stream{TaskEvent::Kind::kError, index, std::move(error.reader)}});
    for (const Stream& stream : streams_.back()) stream.reader.StopBlocking();
  }
}

void LocalCrew::Pause(bool paused) {
  paused_ = paused;
  if (!paused) frozen_.clear();
  SignalDescendants(paused ? SIGSTOP : SIGCONT);
}

void LocalCrew::Resize(const winsize& terminal) {
  for (const auto& [output, error] : streams_) {
    if (tasks_[error.task].leads()) ioctl(error.reader.get(), TIOCSWINSZ, &terminal);
  }
}

void LocalCrew::AskToStop(pid_t keeper) {
  if (IsDescendant(keeper)) return static_cast<void>(kill(keeper, SIGTERM));
  for (const auto& [pid, task] : task_of_) {
    // mpirun passes SIGUSR1 on, whereas after SIGTERM it kills its ranks.
    if (tasks_[task].leads()) kill(pid, tasks_[task].runs_ranks ? SIGUSR1 : SIGTERM);
  }
}

void LocalCrew::End(std::chrono::milliseconds grace) {
  // If it were woken for SIGTERM, the job would train on after its verdict.
  for (const pid_t pid : std::exchange(frozen_, {})) kill(pid, SIGKILL);
  EndDescendants(grace);
  for (auto& both : streams_) {
    for (Stream& stream : both) Drain(stream);
  }
  streams_.clear();
  task_of_.clear();
}

void LocalCrew::DrainScheduler() {
  for (auto& [output, error] : streams_) {
    if (tasks_[error.task].role == Role::kScheduler) Drain(error);
  }
}

void LocalCrew::BeforeWait() {
  if (held_) return;
  for (auto& both : streams_) {
    for (Stream& stream : both) {
      loop().Watch(stream.reader.get(), POLLIN, [this, &stream] { Read(stream); });
    }
  }
}

void LocalCrew::OnChildExit(pid_t pid, int wait_status) {
  const auto ended = task_of_.extract(pid);
  if (ended.empty()) return;  // An adopted orphan.
  frozen_.erase(pid);
  DrainScheduler();
  const size_t task = ended.mapped();
  Drain(streams_[task].back());
  if (tasks_[task].leads() && wait_status == 0) {
    if (std::string warning = trace_.DescribeAbsence(); !warning.empty()) {
      events_.push_back(
          {.kind = TaskEvent::Kind::kError, .task = task, .text = std::move(warning)});
    }
  }
  events_.push_back({.kind = TaskEvent::Kind::kExit, .task = task, .wait_status = wait_status});
}

void LocalCrew::OnChildStop(pid_t pid, int wait_status) {
  const auto found = task_of_.find(pid);
  if (found == task_of_.end()) return;
  frozen_.erase(pid);
  if (WIFSTOPPED(wait_status) && !paused_) frozen_.insert(pid);
  events_.push_back(
      {.kind = TaskEvent::Kind::kStop, .task = found->second, .wait_status = wait_status});
}

// Returns whether there may be more.
bool LocalCrew::Read(Stream& stream) {
  if (!stream.reader.is_open()) return false;
  std::optional<std::string> text = ReadSome(stream.reader.get());
  if (!text) return false;
  if (text->empty()) stream.reader.Close();
  events_.push_back({.kind = stream.kind, .task = stream.task, .text = *std::move(text)});
  return true;
}

void LocalCrew::Drain(Stream& stream) {
  for (int reads = 0; reads < kMaxDrainReads && Read(stream); ++reads) continue;
}

}  // namespace shoal::launch
