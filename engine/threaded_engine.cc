#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/engines.h"
#include "engine/gpu_lane.h"
#include "engine/interruption.h"
#include "engine/lane_thread.h"
#include "engine/var_state.h"

namespace shoal {

// Owned by the engine from Submit until Finish.
struct PendingTask {
  // What a blocked caller of a wait learns.
  struct Outcome {
    std::condition_variable wake;
    bool ended = false;
    bool abandoned = false;
    std::exception_ptr error;
  };

  Task task;
  Engine::Function function;
  Engine::AsyncFunction async_function;
  // Set for a wait, which has no function. An interrupted caller leaves before it ends.
  std::shared_ptr<Outcome> outcome;

  // Each variable once, and whether it is written.
  std::vector<std::pair<VarState*, bool>> claims;
  int ungranted = 0;
  uint64_t sequence = 0;
  LaneThread* lane = nullptr;
  GpuLane* gpu = nullptr;
};

namespace {

using ReadyTasks = std::vector<PendingTask*>;

std::vector<std::pair<VarState*, bool>> ClaimsOf(const Task& task) {
  std::vector<std::pair<VarState*, bool>> claims;
  claims.reserve(task.reads.size() + task.writes.size());
  for (const Var& var : task.writes) claims.emplace_back(VarState::Of(var), true);
  for (const Var& var : task.reads) claims.emplace_back(VarState::Of(var), false);
  std::sort(claims.begin(), claims.end(), std::greater());  // A write sorts before its read.
  const auto same_var = [](const auto& a, const auto& b) { return a.first == b.first; };
  claims.erase(std::unique(claims.begin(), claims.end(), same_var), claims.end());
  return claims;
}

// Lets in the front of the variable's queue: one writer, or a run of readers.
void Grant(VarState& var, ReadyTasks& ready) {
  while (!var.waiters.empty() && !var.has_writer) {
    const VarState::Waiter next = var.waiters.front();
    if (next.writes && var.readers > 0) return;
    var.waiters.pop_front();
    var.has_writer = next.writes;
    var.readers += next.writes ? 0 : 1;
    if (--next.task->ungranted == 0) ready.push_back(next.task);
  }
}

// One lock guards all bookkeeping: tasks are whole segments of a graph, so it is rarely
// contended. No task runs, and no task's function is destroyed, under it.
class ThreadedEngine final : public Engine {
 public:
  explicit ThreadedEngine(int cpu_threads) : Engine(cpu_threads) {}
  ThreadedEngine(const ThreadedEngine&) = delete;
  ThreadedEngine& operator=(const ThreadedEngine&) = delete;
  ~ThreadedEngine() override {
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [this] { return pending_ == 0; });
  }

  void Push(Task task, Function function) override {
    Submit({.task = std::move(task), .function = std::move(function)});
  }

  void PushAsync(Task task, AsyncFunction function) override {
    Submit({.task = std::move(task), .async_function = std::move(function)});
  }

  void WaitToRead(const Var& var) override { Wait({.reads = {var}, .lane = Lane::kInline}); }

  void WaitToWrite(const Var& var) override {
    Wait({.reads = {var}, .writes = {var}, .lane = Lane::kInline});
  }

  void WaitForAll() override {
    std::unique_lock lock(mutex_);
    InterruptScope::Wait(idle_, lock, [this] { return pending_ == 0; });
    if (const std::exception_ptr error = failures_.TakeFirstUnthrown(next_sequence_)) {
      std::rethrow_exception(error);
    }
    std::vector<const GpuLane*> gpus;
    gpus.reserve(gpu_lanes_.size());
    for (const auto& [place, gpu] : gpu_lanes_) gpus.push_back(&gpu);
    lock.unlock();
    for (const GpuLane* gpu : gpus) gpu->Synchronize();
  }

  void CancelPending(const std::string& reason) override {
    const std::lock_guard lock(mutex_);
    cancelled_before_ = next_sequence_;
    cancellation_ = std::make_exception_ptr(Error(reason));
  }

 private:
  void Wait(const Task& task) {
    const auto outcome = std::make_shared<PendingTask::Outcome>();
    Submit({.task = task, .outcome = outcome});
    std::unique_lock lock(mutex_);
    try {
      InterruptScope::Wait(outcome->wake, lock, [&outcome] { return outcome->ended; });
    } catch (...) {
      lock.lock();
      outcome->abandoned = true;
      throw;
    }
    if (outcome->error) std::rethrow_exception(outcome->error);
    lock.unlock();
    AwaitGpuWork(task);
  }

  void Submit(PendingTask description) {
    auto owned = std::make_unique<PendingTask>(std::move(description));
    owned->claims = ClaimsOf(owned->task);
    owned->ungranted = static_cast<int>(owned->claims.size());
    ReadyTasks ready;
    {
      const std::lock_guard lock(mutex_);
      AssignLane(*owned);
      owned->sequence = next_sequence_++;
      ++pending_;
      PendingTask* pending = owned.release();
      if (pending->claims.empty()) ready.push_back(pending);
      for (const auto& [var, writes] : pending->claims) {
        if (writes) ++var->version;
        var->waiters.push_back({pending, writes});
        Grant(*var, ready);
      }
    }
    Dispatch(ready);
  }

  void AssignLane(PendingTask& pending) {
    const Lane lane = pending.task.lane;
    if (lane == Lane::kInline) return;
    const Context given = pending.task.ctx;
    const Context ctx = given.type == DeviceType::kPinned ? Context::Cpu() : given;
    const int threads = lane == Lane::kCompute && !ctx.is_gpu() ? cpu_threads() : 1;
    pending.lane = &lanes_.try_emplace({ctx, lane}, threads).first->second;
    if (ctx.is_gpu()) pending.gpu = &gpu_lanes_.try_emplace({ctx, lane}, ctx, lane).first->second;
  }

  void Dispatch(const ReadyTasks& ready) {
    // Inline tasks release one another, so they queue here instead of growing the stack.
    thread_local std::deque<std::pair<ThreadedEngine*, PendingTask*>>* inline_tasks = nullptr;
    std::deque<std::pair<ThreadedEngine*, PendingTask*>> own;
    auto& queue = inline_tasks != nullptr ? *inline_tasks : own;
    for (PendingTask* pending : ready) {
      if (pending->lane == nullptr) {
        queue.emplace_back(this, pending);
      } else {
        pending->lane->Add(pending->task.priority, pending->sequence,
                           [this, pending] { Run(pending); });
      }
    }
    if (own.empty()) return;
    inline_tasks = &own;
    for (; !own.empty(); own.pop_front()) own.front().first->Run(own.front().second);
    inline_tasks = nullptr;
  }

  void Run(PendingTask* pending) {
    std::shared_ptr<Failure> inherited;
    std::exception_ptr error;
    {
      const std::lock_guard lock(mutex_);
      inherited = InheritedFailure(pending->task, pending->sequence);
      if (pending->sequence < cancelled_before_ && pending->outcome == nullptr) {
        error = cancellation_;
      }
    }
    if (inherited || error || pending->outcome != nullptr) {
      // Nothing to run.
    } else if (pending->async_function) {
      RunAsync(pending->task, pending->gpu, std::exchange(pending->async_function, nullptr),
               [this, pending](std::exception_ptr thrown) {
                 Finish(pending, nullptr, std::move(thrown));
               });
      return;
    } else {
      try {
        RunInLane(pending->task, pending->gpu, pending->function);
      } catch (...) {
        error = std::current_exception();
      }
    }
    Finish(pending, std::move(inherited), std::move(error));
  }

  void Finish(PendingTask* pending, std::shared_ptr<Failure> failure, std::exception_ptr error) {
    // Captured arrays go back to the pool before anyone learns that the task has ended.
    pending->function = nullptr;
    pending->async_function = nullptr;
    ReadyTasks ready;
    {
      const std::lock_guard lock(mutex_);
      const std::unique_ptr<PendingTask> owned(pending);
      if (!failure && error) failure = failures_.Add(error);
      if (owned->outcome != nullptr) {
        Report(failure.get(), *owned->outcome);
      } else {
        RecordOutcome(owned->task, failure);
      }
      for (const auto& [var, writes] : owned->claims) {
        var->has_writer = false;
        var->readers -= writes ? 0 : 1;
        Grant(*var, ready);
      }
      // Dropped under the lock, because a waiter is about to read the exception.
      failure = nullptr;
      error = nullptr;
      if (--pending_ == 0) idle_.notify_all();
    }
    if (!ready.empty()) Dispatch(ready);
  }

  void Report(Failure* failure, PendingTask::Outcome& outcome) const {
    if (outcome.abandoned) return;  // The failure is left for a wait that will throw it.
    if (failure != nullptr) {
      if (!failure->thrown_at) failure->thrown_at = next_sequence_;
      outcome.error = failure->error;
    }
    outcome.ended = true;
    outcome.wake.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable idle_;
  int64_t pending_ = 0;
  uint64_t next_sequence_ = 0;
  uint64_t cancelled_before_ = 0;
  std::exception_ptr cancellation_;
  FailureLog failures_;
  std::map<std::pair<Context, Lane>, GpuLane> gpu_lanes_;
  std::map<std::pair<Context, Lane>, LaneThread> lanes_;  // Last, so their threads end first.
};

}  // namespace

std::unique_ptr<Engine> MakeThreadedEngine(int cpu_threads) {
  return std::make_unique<ThreadedEngine>(cpu_threads);
}

}  // namespace shoal
