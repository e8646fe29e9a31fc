#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "engine/cuda/check.h"
#include "engine/gpu.h"

namespace shoal::gpu {
namespace {

// Freeing waits for the whole device, which spoils any capture that is under way.
std::shared_mutex& CaptureMutex() {
  static auto* const mutex = new std::shared_mutex;
  return *mutex;
}

// Making an event costs more than a launch, so they are used again.
class EventPool {
 public:
  static EventPool& Get() {
    static auto* const pool = new EventPool;
    return *pool;
  }

  cudaEvent_t Take(int device) {
    {
      const std::lock_guard lock(mutex_);
      if (std::vector<cudaEvent_t>& spare = spare_[device]; !spare.empty()) {
        cudaEvent_t event = spare.back();
        spare.pop_back();
        return event;
      }
    }
    cudaEvent_t event = nullptr;
    Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
    return event;
  }

  void Give(int device, cudaEvent_t event) {
    const std::lock_guard lock(mutex_);
    spare_[device].push_back(event);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<cudaEvent_t>> spare_;
};

cudaStream_t Native(GpuStream stream) { return static_cast<cudaStream_t>(stream); }

}  // namespace

std::byte* Allocate(Context ctx, int64_t bytes) {
  RequireDevice(ctx.id);
  SetDevice(ctx.id);
  void* memory = nullptr;
  const cudaError_t status = ctx.is_gpu() ? cudaMalloc(&memory, bytes)
                                          : cudaHostAlloc(&memory, bytes, cudaHostAllocPortable);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  Check(status, "allocating memory");
  return static_cast<std::byte*>(memory);
}

// It fails only after an error that a wait reports, or while the program exits.
void Free(Context ctx, std::byte* memory) noexcept {
  const std::unique_lock lock(CaptureMutex());
  if (cudaSetDevice(ctx.id) != cudaSuccess ||
      (ctx.is_gpu() ? cudaFree(memory) : cudaFreeHost(memory)) != cudaSuccess) {
    cudaGetLastError();
  }
}

MemoryInfo GetMemoryInfo(int device) {
  SetDevice(device);
  size_t free = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  return {static_cast<int64_t>(free), static_cast<int64_t>(total)};
}

GpuStream CreateStream(int device, bool urgent) {
  RequireDevice(device);
  SetDevice(device);
  int least = 0;
  int greatest = 0;
  Check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least),
        "making a stream");
  return stream;
}

void DestroyStream(GpuStream stream) noexcept {
  if (cudaStreamDestroy(Native(stream)) != cudaSuccess) cudaGetLastError();
}

void Copy(const void* source, void* target, int64_t bytes, GpuStream stream) {
  if (source == target || bytes == 0) return;
  Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, Native(stream)), "copying");
}

void Zero(void* target, int64_t bytes, GpuStream stream) {
  if (bytes > 0) Check(cudaMemsetAsync(target, 0, bytes, Native(stream)), "clearing memory");
}

Event::Event(int device, GpuStream stream)
    : device_(device), stream_(stream), handle_(EventPool::Get().Take(device)) {
  Check(cudaEventRecord(static_cast<cudaEvent_t>(handle_), Native(stream)), "recording an event");
}

Event::~Event() { EventPool::Get().Give(device_, static_cast<cudaEvent_t>(handle_)); }

void Event::MakeWait(GpuStream other) const {
  Check(cudaStreamWaitEvent(Native(other), static_cast<cudaEvent_t>(handle_), 0),
        "ordering two streams");
}

bool Event::HasPassed() const {
  const cudaError_t status = cudaEventQuery(static_cast<cudaEvent_t>(handle_));
  if (status == cudaErrorNotReady) return false;
  Check(status, "running earlier work");
  return true;
}

void Event::Synchronize() const {
  Check(cudaEventSynchronize(static_cast<cudaEvent_t>(handle_)), "running earlier work");
}

Replay Capture(GpuStream stream, const std::function<void()>& enqueue) {
  cudaGraph_t graph = nullptr;
  {
    const std::shared_lock lock(CaptureMutex());
    // Thread-local, so that the other lanes may go on waiting and allocating.
    Check(cudaStreamBeginCapture(Native(stream), cudaStreamCaptureModeThreadLocal),
          "starting a capture");
    try {
      enqueue();
    } catch (...) {
      if (cudaStreamEndCapture(Native(stream), &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    Check(cudaStreamEndCapture(Native(stream), &graph), "ending a capture");
  }
  cudaGraphExec_t made = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&made, graph, 0);
  Check(cudaGraphDestroy(graph), "freeing a captured graph");
  Check(status, "preparing a captured graph");
  // CUDA keeps a graph that is destroyed while it runs until it has ended.
  const std::shared_ptr<CUgraphExec_st> executable(made, cudaGraphExecDestroy);
  return [executable](GpuStream target) {
    Check(cudaGraphLaunch(executable.get(), Native(target)), "launching a captured graph");
  };
}

}  // namespace shoal::gpu
