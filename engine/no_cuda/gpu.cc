#include "engine/gpu.h"

#include <shoal/engine/error.h>

// All work on a GPU starts with memory or a stream, so the rest is never reached.

namespace shoal::gpu {
namespace {

[[noreturn]] void Refuse(int device = 0) {
  Fail("cannot use ", Context::Gpu(device),
       ": this build of Shoal has no CUDA support; configure it with -DSHOAL_CUDA=ON");
}

}  // namespace

int DeviceCount() { return 0; }
void RequireDevice(int device) { Refuse(device); }
void SetDevice(int device) { Refuse(device); }
void EnablePeerAccess(int device, int /*peer*/) { Refuse(device); }
std::byte* Allocate(Context ctx, int64_t /*bytes*/) { Refuse(ctx.id); }
void Free(Context /*ctx*/, std::byte* /*memory*/) noexcept {}
MemoryInfo GetMemoryInfo(int device) { Refuse(device); }
GpuStream CreateStream(int device, bool /*urgent*/) { Refuse(device); }
void DestroyStream(GpuStream /*stream*/) noexcept {}
void Copy(const void* /*source*/, void* /*target*/, int64_t /*bytes*/, GpuStream /*stream*/) {
  Refuse();
}
void Zero(void* /*target*/, int64_t /*bytes*/, GpuStream /*stream*/) { Refuse(); }
void PushRange(const std::string& /*name*/) { Refuse(); }
void PopRange() noexcept {}
Event::Event(int device, GpuStream stream) : device_(device), stream_(stream) { Refuse(device); }
Event::~Event() { handle_ = nullptr; }
void Event::MakeWait(GpuStream /*other*/) const { Refuse(device_); }
bool Event::HasPassed() const { Refuse(device_); }
void Event::Synchronize() const { Refuse(device_); }
Replay Capture(GpuStream /*stream*/, const std::function<void()>& /*enqueue*/) { Refuse(); }

}  // namespace shoal::gpu
