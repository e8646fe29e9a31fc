#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <optional>

#include <shoal/engine/engine.h>

namespace shoal {

struct PendingTask;
struct UnfinishedWork;

// One task's exception, shared by every variable that it poisoned.
struct Failure {
  std::exception_ptr error;
  // The sequence number of the first task pushed after a wait threw it.
  std::optional<uint64_t> thrown_at;
};

// Guarded by the lock of the engine that uses the variable.
struct VarState {
  struct Waiter {
    PendingTask* task;
    bool writes;
  };

  // The same for every copy of `var`.
  static VarState* Of(const Var& var) { return var.state_.get(); }

  std::shared_ptr<Failure> failure;
  // With a failure: the variable missed updates, but its earlier value is still there.
  bool stale_only = false;

  // The threaded engine's queue, in the order pushed.
  std::list<Waiter> waiters;
  int readers = 0;
  bool has_writer = false;

  std::shared_ptr<UnfinishedWork> unfinished;  // Under a lock of its own; see gpu_lane.h.

  // Rises when a write, or a wait to write, is pushed. Read without the lock.
  std::atomic<uint64_t> version = 0;
};

// The failures of one engine. The caller locks.
class FailureLog {
 public:
  std::shared_ptr<Failure> Add(std::exception_ptr error);
  // The earliest that no wait has thrown, or null. The rest are forgotten.
  std::exception_ptr TakeFirstUnthrown(uint64_t sequence);

 private:
  std::list<std::shared_ptr<Failure>> unthrown_;
};

// The failure of the first poisoned variable that `task` reads, or null.
std::shared_ptr<Failure> InheritedFailure(const Task& task, uint64_t sequence);
// Poisons what `task` writes, or clears it if `failure` is null.
void RecordOutcome(const Task& task, const std::shared_ptr<Failure>& failure);

}  // namespace shoal
