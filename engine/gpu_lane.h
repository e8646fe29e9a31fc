#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <shoal/engine/engine.h>

#include "engine/gpu.h"

// A task on a GPU ends once its work is enqueued. It leaves an event on each of its variables, and
// later tasks wait for the events that they conflict with: on the GPU if they run there.

namespace shoal {

// The work on a variable that GPUs may not have finished. A block of the pool keeps its own from
// one array to the next, so it can be used again at once.
struct UnfinishedWork {
  std::shared_ptr<const gpu::Event> write;
  std::vector<std::shared_ptr<const gpu::Event>>
      reads;  // Since the write; the last of each stream.
};

// The stream of one lane of one GPU, made at the first task.
class GpuLane {
 public:
  GpuLane(Context ctx, Lane lane) : ctx_(ctx), lane_(lane) {}
  GpuLane(const GpuLane&) = delete;
  GpuLane& operator=(const GpuLane&) = delete;
  ~GpuLane();

  // Calls `enqueue` for a task that holds its variables. One thread at a time.
  void Run(const Task& task, const Engine::Function& enqueue);
  // Blocks until the GPU has done all that Run has enqueued. Thread-safe.
  void Synchronize() const;

 private:
  void Record(const Task& task);

  Context ctx_;
  Lane lane_;
  GpuStream stream_ = nullptr;
  mutable std::mutex mutex_;
  std::shared_ptr<const gpu::Event> last_;
};

// Blocks until GPUs have finished the work that conflicts with a task on the host.
void AwaitGpuWork(const Task& task);
// Likewise for all work on a block that has no owner.
void AwaitGpuWork(const UnfinishedWork& work);

}  // namespace shoal
