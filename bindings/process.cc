#include "bindings/process.h"

#include <mxnet/c_api.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include <shoal/graph/imperative.h>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/store.h"

namespace shoal::capi {
namespace {

std::mutex position_mutex;
RandomPosition next_position;

std::atomic<bool> exiting = false;

// The main thread's own variables are destroyed before any static is.
struct ExitWatch {
  ~ExitWatch() { exiting = gettid() == getpid(); }
};

[[maybe_unused]] const bool kPrepared = [] {
  [[maybe_unused]] thread_local const ExitWatch watch;
  Engine::Default();  // Made before the program's statics, it outlives them. It has no thread yet.
  return true;
}();

}  // namespace

bool IsExiting() { return exiting; }

RandomPosition TakeRandomPosition() {
  const std::lock_guard lock(position_mutex);
  return {.seed = next_position.seed, .step = next_position.step++};
}

extern "C" {

int MXGetVersion(int* out) {
  return Guard([&] { Deref(out, "out") = 10901; });
}

int MXGetGPUCount(int* out) {
  return Guard([&] { Deref(out, "out") = GpuCount(); });
}

int MXRandomSeed(int seed) {
  return Guard([&] {
    const std::lock_guard lock(position_mutex);
    next_position = {.seed = static_cast<uint32_t>(seed)};
    SeedRandom(next_position.seed);
  });
}

int MXNotifyShutdown() {
  return Guard([] {
    Engine::Default().WaitForAll();
    Store::LeaveJobs();
  });
}

}  // extern "C"

}  // namespace shoal::capi
