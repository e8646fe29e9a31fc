#pragma once

#include <array>
#include <map>
#include <set>

#include "launch/crew.h"
#include "launch/event_loop.h"
#include "launch/expected_trace.h"

namespace shoal::launch {

// Runs tasks as children of this process.
class LocalCrew final : public Crew, private EventLoop::Source {
 public:
  // The leading task reads `input`, and the scheduler takes over the socket `listener`.
  LocalCrew(EventLoop& loop, std::vector<Task> tasks, int input, int listener)
      : Source(loop), tasks_(std::move(tasks)), input_(input), listener_(listener) {}

  void Start(std::optional<winsize> terminal) override;
  const std::vector<Task>& tasks() const override { return tasks_; }
  std::vector<TaskEvent> TakeEvents() override { return std::exchange(events_, {}); }
  void Hold(bool held) override { held_ = held; }
  void Pause(bool paused) override;
  void Resize(const winsize& terminal) override;
  void AskToStop(pid_t keeper) override;
  void End(std::chrono::milliseconds grace) override;

  // Adds all that the scheduler has written so far to the events, even while held.
  void DrainScheduler();

 private:
  struct Stream {
    TaskEvent::Kind kind;
    size_t task;
    Fd reader;
  };

  void BeforeWait() override;
  void OnChildExit(pid_t pid, int wait_status) override;
  void OnChildStop(pid_t pid, int wait_status) override;

  bool Read(Stream& stream);
  void Drain(Stream& stream);

  std::vector<Task> tasks_;
  int input_;
  int listener_;
  std::vector<std::array<Stream, 2>> streams_;  // By task: stdout and stderr.
  std::map<pid_t, size_t> task_of_;
  std::vector<TaskEvent> events_;
  ExpectedTrace trace_;     // Of the leading task.
  std::set<pid_t> frozen_;  // Stopped, and not by Pause.
  bool paused_ = false;
  bool held_ = false;
};

}  // namespace shoal::launch
