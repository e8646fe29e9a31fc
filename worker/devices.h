#pragma once

#include <string>
#include <vector>

#include <shoal/graph/executor.h>

namespace shoal {

// The flags that say where and how `shoal train` and `shoal predict` compute.
struct DeviceOptions {
  std::string gpus;            // Such as "0,1".
  std::string dtype = "fp32";  // Or bf16 or fp16.
  bool deterministic = false;
};

// These throw UsageError. None touches a GPU.
std::vector<Context> ParseGpus(const DeviceOptions& options);
// The GPUs, or else this many contexts of the CPU.
std::vector<Context> ContextsOf(const DeviceOptions& options, int cpus);
// For the first of the GPUs, or else the CPU.
BindOptions BindOptionsOf(const DeviceOptions& options);

// Throws, saying what is missing, unless all the GPUs can be used.
void RequireGpus(const DeviceOptions& options);

}  // namespace shoal
