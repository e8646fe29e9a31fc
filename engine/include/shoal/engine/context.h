#pragma once

#include <compare>
#include <iosfwd>

namespace shoal {

// The values are MXNet's, and appear in .params files.
enum class DeviceType { kCpu = 1, kGpu = 2, kPinned = 3 };

// Where an array lives or a task runs. CPU contexts share memory, and each has its own threads.
struct Context {
  DeviceType type = DeviceType::kCpu;
  int id = 0;

  static constexpr Context Cpu(int id = 0) { return {DeviceType::kCpu, id}; }
  static constexpr Context Gpu(int id = 0) { return {DeviceType::kGpu, id}; }
  // Host memory that any GPU copies to and from while it computes. `gpu` is one that is in use.
  static constexpr Context Pinned(int gpu = 0) { return {DeviceType::kPinned, gpu}; }

  constexpr bool is_gpu() const { return type == DeviceType::kGpu; }
  friend auto operator<=>(const Context&, const Context&) = default;
};

std::ostream& operator<<(std::ostream& out, Context ctx);

// 0 if there is no GPU, no driver, or no CUDA in this build.
int GpuCount();

}  // namespace shoal
