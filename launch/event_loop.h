#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launch/guard.h"

namespace shoal::launch {

// Waits for descriptors, signals, children and deadlines, on one thread. It reaps every child.
class EventLoop {
 public:
  // Takes part in every turn for as long as it lives. Its handlers only move bytes and note what
  // has happened: they make and destroy no Source, and do not turn the loop.
  class Source {
   public:
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() { std::erase(loop_.sources_, this); }

    // Calls Watch and WakeAt for the coming turn.
    virtual void BeforeWait() = 0;
    virtual void AfterWait() {}
    virtual void OnChildExit(pid_t /*pid*/, int /*wait_status*/) {}
    virtual void OnChildStop(pid_t /*pid*/, int /*wait_status*/) {}  // Or its continuing.
    // SIGTSTP, SIGCONT or SIGWINCH.
    virtual void OnSignal(int /*signal*/) {}

   protected:
    explicit Source(EventLoop& loop) : loop_(loop) { loop_.sources_.push_back(this); }
    EventLoop& loop() const { return loop_; }

   private:
    EventLoop& loop_;
  };

  explicit EventLoop(const Controls& controls) : controls_(controls) {}

  // These two hold for one turn. A negative `fd` is ignored.
  void Watch(int fd, short events, std::function<void()> on_ready);
  void WakeAt(Clock::time_point time) { wake_ = std::min(wake_, time); }

  // Blocks until something happens.
  void Turn();
  // These turn until `done` or the deadline, and return whether it is done. Await throws if this
  // process is interrupted, and Outlast goes on.
  bool Await(const std::function<bool()>& done,
             Clock::time_point deadline = Clock::time_point::max());
  bool Outlast(const std::function<bool()>& done, Clock::time_point deadline);

  // Why this process should end, such as "the launcher got SIGTERM, so the job was ended".
  const std::optional<std::string>& interruption() const { return interruption_; }
  // While deferred, SIGTERM and SIGUSR1 set terminating(), and interrupt only two minutes later.
  void DeferTermination(bool deferred) { defers_ = deferred; }
  bool terminating() const { return termination_deadline_.has_value(); }

 private:
  void HandleSignal(int signal);
  void Interrupt(const std::string& what);

  const Controls& controls_;
  std::vector<Source*> sources_;
  std::vector<pollfd> watched_;
  std::vector<std::function<void()>> handlers_;
  Clock::time_point wake_ = Clock::time_point::max();
  std::optional<std::string> interruption_;
  bool defers_ = false;
  std::optional<Clock::time_point> termination_deadline_;
};

}  // namespace shoal::launch
