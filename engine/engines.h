#pragma once

#include <memory>

#include <shoal/engine/engine.h>

namespace shoal {

std::unique_ptr<Engine> MakeSerialEngine(int cpu_threads);
std::unique_ptr<Engine> MakeThreadedEngine(int cpu_threads);

class GpuLane;

// Calls `function` once the GPUs allow: in `gpu`, or if that is null, on the host.
void RunInLane(const Task& task, GpuLane* gpu, const Engine::Function& function);

// Likewise, and then calls `finish` exactly once: when the function has returned and its
// Completion has been called, or when it has thrown.
void RunAsync(const Task& task, GpuLane* gpu, Engine::AsyncFunction function,
              std::function<void(std::exception_ptr)> finish);

}  // namespace shoal
