#include <atomic>
#include <utility>

#include <shoal/engine/engine.h>
#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "engine/engines.h"
#include "engine/gpu_lane.h"

namespace shoal {
namespace {

std::atomic<Engine*> default_engine = nullptr;

// Tasks that are pending when the program exits need the libraries' statics, such as oneDNN's
// kernels. The main thread's own variables are destroyed before any static is.
struct DrainAtExit {
  ~DrainAtExit() {
    try {
      if (Engine* engine = default_engine) engine->WaitForAll();
    } catch (const std::exception&) {
      // Nobody has asked for the result.
    }
  }
};

[[maybe_unused]] const bool kDrainsAtExit = [] {
  [[maybe_unused]] thread_local const DrainAtExit drain;
  return true;
}();

}  // namespace

class Completion::Once {
 public:
  explicit Once(std::function<void(std::exception_ptr)> finish) : finish_(std::move(finish)) {}
  Once(const Once&) = delete;
  Once& operator=(const Once&) = delete;
  ~Once() {
    if (called_) return;
    finish_(std::make_exception_ptr(Error("an asynchronous task was dropped before it completed")));
  }

  void Call(std::exception_ptr error) {
    if (!called_.exchange(true)) finish_(std::move(error));
  }

 private:
  std::function<void(std::exception_ptr)> finish_;
  std::atomic<bool> called_ = false;
};

Completion::Completion(std::function<void(std::exception_ptr)> finish)
    : once_(std::make_shared<Once>(std::move(finish))) {}

void Completion::operator()(std::exception_ptr error) const { once_->Call(std::move(error)); }

void RunInLane(const Task& task, GpuLane* gpu, const Engine::Function& function) {
  if (gpu != nullptr) return gpu->Run(task, function);
  AwaitGpuWork(task);
  function({.ctx = task.ctx});
}

void RunAsync(const Task& task, GpuLane* gpu, Engine::AsyncFunction function,
              std::function<void(std::exception_ptr)> finish) {
  // The task ends at the later of two events, so that the function never outlives its variables.
  struct Ending {
    std::function<void(std::exception_ptr)> finish;
    std::exception_ptr thrown;
    std::exception_ptr reported;
    std::atomic<int> remaining = 2;

    void Arrive() {
      if (--remaining == 0) finish(thrown ? std::move(thrown) : std::move(reported));
    }
  };
  const auto ending = std::make_shared<Ending>();
  ending->finish = std::move(finish);
  {
    const Completion done([ending](std::exception_ptr error) {
      ending->reported = std::move(error);
      ending->Arrive();
    });
    try {
      RunInLane(task, gpu, [&](const RunContext& run) { function(run, done); });
    } catch (...) {
      ending->thrown = std::current_exception();
      done();
    }
    function = nullptr;
  }
  ending->Arrive();
}

std::unique_ptr<Engine> Engine::Create(const EngineOptions& options) {
  Require(options.cpu_threads >= 0, "Engine: cpu_threads is ", options.cpu_threads,
          "; expected 0 or more");
  const int threads = options.cpu_threads > 0 ? options.cpu_threads : CpuThreads();
  return options.serial ? MakeSerialEngine(threads) : MakeThreadedEngine(threads);
}

Engine& Engine::Default() {
  static const std::unique_ptr<Engine> engine = [] {
    std::unique_ptr<Engine> made = Create();
    default_engine = made.get();
    return made;
  }();
  return *engine;
}

}  // namespace shoal
