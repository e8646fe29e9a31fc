#pragma once

#include <sys/ioctl.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "launch/task.h"

namespace shoal::launch {

struct TaskEvent {
  // The values travel from agents.
  enum class Kind {
    kOutput = 0,
    kError = 1,
    kExit = 2,
    kStop = 3,      // It has been stopped or continued, as the status says.
    kEviction = 4,  // Its host's agent has had SIGTERM.
  };

  Kind kind = Kind::kOutput;
  size_t task = 0;
  std::string text;  // Bytes of its stdout or stderr. Empty at the end of that stream.
  int wait_status = 0;
};

// A host has died, frozen or been cut off.
class HostLost : public Error {
 public:
  using Error::Error;
};

// The running processes of a job, wherever they are. They make progress as the event loop turns.
class Crew {
 public:
  virtual ~Crew() = default;

  // `terminal` is the size of the one that the leading task gets as its stderr. A command that
  // cannot be run is a UsageError, from here or from ThrowIfLost.
  virtual void Start(std::optional<winsize> terminal) = 0;
  // Known after Start.
  virtual const std::vector<Task>& tasks() const = 0;

  // An exit comes after the task's last words on stderr, and a successful one also after all that
  // the scheduler had said by then.
  virtual std::vector<TaskEvent> TakeEvents() = 0;
  // Throws if some tasks can no longer be watched.
  virtual void ThrowIfLost() const {}

  // While held, output is left where it is, which in the end blocks the tasks that write.
  virtual void Hold(bool held) = 0;
  virtual void Pause(bool paused) = 0;
  virtual void Resize(const winsize& terminal) = 0;

  // For a job that keeps snapshots. The first lets the agents outlive SIGTERM. The second sends it
  // to that process on the leading task's host, or if there is none, to that task.
  virtual void DeferTermination() {}
  virtual void AskToStop(pid_t keeper) = 0;

  // Blocks until no descendant of this process is left. The last output is then among the events.
  // It may follow a Start that has thrown. SIGKILL comes `grace` after SIGTERM.
  virtual void End(std::chrono::milliseconds grace) = 0;
  // After End: those that a restart must do without, as the hostfile has them.
  virtual Words ListLostHosts() const { return {}; }
};

}  // namespace shoal::launch
