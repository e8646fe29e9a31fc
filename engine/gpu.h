#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include <shoal/engine/engine.h>

// What Shoal asks of the CUDA runtime. cuda/ implements it, and no_cuda/ in a build without. All
// are thread-safe, and throw for a bad status.

namespace shoal::gpu {

// 0 if there is no GPU, no driver, or no CUDA in this build.
int DeviceCount();
// Throws, saying what is missing, unless the GPU exists and can be used.
void RequireDevice(int device);
// For the calling thread. The engine does it for its tasks.
void SetDevice(int device);
// Lets `device` use the memory of `peer` directly, if the hardware can.
void EnablePeerAccess(int device, int peer);

// GPU or pinned memory outside the pool; null if there is too little. Free waits for the GPU. These
// and all below that take a GPU's number select it, so a task must not call them for another.
std::byte* Allocate(Context ctx, int64_t bytes);
void Free(Context ctx, std::byte* memory) noexcept;

struct MemoryInfo {
  int64_t free_bytes = 0;
  int64_t total_bytes = 0;
};
MemoryInfo GetMemoryInfo(int device);

// An urgent stream's kernels go before those of others.
GpuStream CreateStream(int device, bool urgent);
void DestroyStream(GpuStream stream) noexcept;

// These enqueue. Either side of a copy may be on the host or on any GPU; the two must not overlap.
void Copy(const void* source, void* target, int64_t bytes, GpuStream stream);
void Zero(void* target, int64_t bytes, GpuStream stream);

// An NVTX range on the calling thread, for Nsight Systems.
void PushRange(const std::string& name);
void PopRange() noexcept;

// The end of what a stream has been given so far.
class Event {
 public:
  // `device` must be the stream's, and the calling thread's.
  Event(int device, GpuStream stream);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  GpuStream stream() const { return stream_; }
  // Holds back what `other` is given from now on.
  void MakeWait(GpuStream other) const;
  bool HasPassed() const;
  void Synchronize() const;

 private:
  int device_;
  GpuStream stream_;
  void* handle_ = nullptr;
};

// Records what `enqueue` gives to `stream`, without running it. Each call of the result then
// enqueues all of that in one launch, with the same addresses and arguments.
using Replay = std::function<void(GpuStream)>;
Replay Capture(GpuStream stream, const std::function<void()>& enqueue);

}  // namespace shoal::gpu
