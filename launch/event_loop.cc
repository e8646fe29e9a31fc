#include "launch/event_loop.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

namespace shoal::launch {
namespace {

constexpr std::chrono::seconds kSnapshotGrace{120};

}  // namespace

void EventLoop::Watch(int fd, short events, std::function<void()> on_ready) {
  if (fd < 0) return;
  watched_.push_back({.fd = fd, .events = events});
  handlers_.push_back(std::move(on_ready));
}

void EventLoop::Turn() {
  watched_.clear();
  handlers_.clear();
  for (Source* source : sources_) source->BeforeWait();
  if (!interruption_) Watch(controls_.lifeline.get(), POLLIN, [this] { Interrupt("was killed"); });
  Watch(controls_.signals.get(), POLLIN, [this] {
    signalfd_siginfo signal{};
    while (read(controls_.signals.get(), &signal, sizeof signal) > 0) {
      HandleSignal(static_cast<int>(signal.ssi_signo));
    }
  });
  if (termination_deadline_ && !interruption_) WakeAt(*termination_deadline_);

  poll(watched_.data(), watched_.size(),
       MillisecondsUntil(std::exchange(wake_, Clock::time_point::max())));
  for (size_t i = 0; i < watched_.size(); ++i) {
    if (watched_[i].revents != 0) handlers_[i]();
  }
  if (termination_deadline_ && Clock::now() >= *termination_deadline_) {
    Interrupt(StrCat("got SIGTERM, and no snapshot within ", kSnapshotGrace.count(), " s"));
  }
  for (Source* source : sources_) source->AfterWait();
}

bool EventLoop::Await(const std::function<bool()>& done, Clock::time_point deadline) {
  const bool ended = Outlast([&] { return interruption_ || done(); }, deadline);
  if (interruption_) Fail(*interruption_);
  return ended;
}

bool EventLoop::Outlast(const std::function<bool()>& done, Clock::time_point deadline) {
  while (!done()) {
    if (Clock::now() >= deadline) return false;
    WakeAt(deadline);
    Turn();
  }
  return true;
}

void EventLoop::HandleSignal(int signal) {
  if (signal == SIGCHLD) {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      const bool lives = WIFSTOPPED(status) || WIFCONTINUED(status);
      for (Source* source : sources_) {
        lives ? source->OnChildStop(pid, status) : source->OnChildExit(pid, status);
      }
    }
  } else if (signal == SIGTSTP || signal == SIGCONT || signal == SIGWINCH) {
    for (Source* source : sources_) source->OnSignal(signal);
  } else if (defers_ && (signal == SIGTERM || signal == SIGUSR1)) {
    if (!termination_deadline_) termination_deadline_ = Clock::now() + kSnapshotGrace;
  } else {
    Interrupt(StrCat("got ", SignalName(signal), signal == SIGINT ? " (Ctrl-C)" : ""));
  }
}

void EventLoop::Interrupt(const std::string& what) {
  if (!interruption_) interruption_ = StrCat(controls_.name, " ", what, ", so the job was ended");
}

}  // namespace shoal::launch
