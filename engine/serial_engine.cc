#include <future>
#include <map>
#include <mutex>
#include <utility>

#include "engine/cpu_threads.h"
#include "engine/engines.h"
#include "engine/gpu_lane.h"
#include "engine/var_state.h"

namespace shoal {
namespace {

class SerialEngine final : public Engine {
 public:
  explicit SerialEngine(int cpu_threads) : Engine(cpu_threads) {}

  void Push(Task task, Function function) override {
    PushAsync(std::move(task), [&function](const RunContext& run, const Completion& done) {
      function(run);
      done();
    });
  }

  void PushAsync(Task task, AsyncFunction function) override {
    const std::lock_guard lock(mutex_);
    for (const Var& var : task.writes) ++VarState::Of(var)->version;
    std::shared_ptr<Failure> failure = InheritedFailure(task, kNow);
    if (!failure) {
      const ScopedCpuThreads threads(cpu_threads());
      const auto ended = std::make_shared<std::promise<std::exception_ptr>>();
      std::future<std::exception_ptr> result = ended->get_future();
      const bool on_gpu = task.ctx.is_gpu() && task.lane != Lane::kInline;
      // In the copy lane, because that one waits for the GPU after each task.
      GpuLane* gpu =
          on_gpu ? &gpus_.try_emplace(task.ctx, task.ctx, Lane::kCopy).first->second : nullptr;
      RunAsync(task, gpu, std::move(function),
               [ended](std::exception_ptr error) { ended->set_value(std::move(error)); });
      if (std::exception_ptr error = result.get()) failure = failures_.Add(std::move(error));
    }
    RecordOutcome(task, failure);
  }

  void WaitToRead(const Var& var) override {
    const std::lock_guard lock(mutex_);
    if (const std::shared_ptr<Failure> failure = InheritedFailure({.reads = {var}}, kNow)) {
      failure->thrown_at = kNow;
      std::rethrow_exception(failure->error);
    }
  }

  void WaitToWrite(const Var& var) override {
    ++VarState::Of(var)->version;
    WaitToRead(var);
  }

  void WaitForAll() override {
    const std::lock_guard lock(mutex_);
    if (const std::exception_ptr error = failures_.TakeFirstUnthrown(kNow)) {
      std::rethrow_exception(error);
    }
  }

  // Every task starts as it is pushed, so none is ever pending.
  void CancelPending(const std::string& /*reason*/) override {}

 private:
  // Every earlier wait has returned before a task is pushed, so one sequence number serves all.
  static constexpr uint64_t kNow = 0;

  std::recursive_mutex mutex_;  // A task may push another.
  FailureLog failures_;
  std::map<Context, GpuLane> gpus_;
};

}  // namespace

std::unique_ptr<Engine> MakeSerialEngine(int cpu_threads) {
  return std::make_unique<SerialEngine>(cpu_threads);
}

}  // namespace shoal
