#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <shoal/engine/context.h>

namespace shoal {

struct VarState;

// Stands for something that tasks read and write. Copies name the same variable, and a variable
// is used with one engine only.
class Var {
 public:
  Var();
  friend bool operator==(const Var&, const Var&) = default;

 private:
  friend struct VarState;

  std::shared_ptr<VarState> state_;
};

// Each context runs one task at a time in each lane, so lanes overlap. On a GPU each lane has a
// stream: a task enqueues its work there and returns, and the engine orders the streams.
enum class Lane {
  kCompute,
  // On a GPU these two are for copies from and to the host, and are the only lanes that may touch
  // its memory: their tasks end when the GPU has finished them.
  kCopy,
  kDownload,
  // For traffic between devices.
  kCommunicate,
  // No thread of its own: runs wherever its last dependency ended. For brief work on the host
  // that never blocks, such as handing a buffer to another thread.
  kInline,
};

struct Task {
  Context ctx;
  // A variable in both lists is updated. One in `writes` alone is overwritten whole, which clears
  // an earlier failure.
  std::vector<Var> reads;
  std::vector<Var> writes;
  Lane lane = Lane::kCompute;
  // Among the ready tasks of a lane, the highest runs first, then the earliest pushed.
  int priority = 0;
};

// A cudaStream_t.
using GpuStream = void*;

struct RunContext {
  Context ctx;
  GpuStream stream = nullptr;  // On a GPU, which is then the thread's current device.
};

// Ends an asynchronous task. Call it once, from any thread, holding no lock that another task
// takes: dependent inline tasks run inside the call. Dropping every copy uncalled fails the task.
class Completion {
 public:
  explicit Completion(std::function<void(std::exception_ptr)> finish);
  void operator()(std::exception_ptr error = nullptr) const;

 private:
  class Once;
  std::shared_ptr<Once> once_;
};

struct EngineOptions {
  // Runs each task inside Push. It is the oracle for the threaded engine, and helps in debugging.
  bool serial = false;
  // The threads of each CPU context's kernels. 0 takes OMP_NUM_THREADS, or else every core.
  int cpu_threads = 0;
};

// Runs tasks as early as their variables allow, with the result of running them in the order
// pushed. A task that throws poisons what it writes; tasks that read a poisoned variable are
// skipped and pass the failure on. Once a wait has thrown the failure, variables that only missed
// an update, such as weights, can be used again. Thread-safe, but a task must not wait. An engine
// must outlive its arrays; its destructor waits for pending tasks.
class Engine {
 public:
  using Function = std::function<void(const RunContext&)>;
  using AsyncFunction = std::function<void(const RunContext&, Completion)>;

  static std::unique_ptr<Engine> Create(const EngineOptions& options = {});
  // A threaded engine, for arrays that name no other.
  static Engine& Default();

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  // `function` must own what it uses, for instance by capturing arrays by value.
  virtual void Push(Task task, Function function) = 0;
  // The task holds its variables, but no thread, until its Completion is called. On a GPU,
  // `function` enqueues all its work before it returns.
  virtual void PushAsync(Task task, AsyncFunction function) = 0;

  // These block until earlier writes (or earlier reads and writes) have ended, and throw the
  // failure that poisoned `var`.
  virtual void WaitToRead(const Var& var) = 0;
  virtual void WaitToWrite(const Var& var) = 0;
  // Blocks until no task is pending, and throws the first failure that no wait has thrown yet.
  virtual void WaitForAll() = 0;

  // Fails every task that has been pushed and has not started, with `reason`.
  virtual void CancelPending(const std::string& reason) = 0;

  int cpu_threads() const { return cpu_threads_; }

 protected:
  explicit Engine(int cpu_threads) : cpu_threads_(cpu_threads) {}

 private:
  int cpu_threads_;
};

}  // namespace shoal
