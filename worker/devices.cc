#include "worker/devices.h"

#include <map>
#include <sstream>

#include "engine/gpu.h"
#include "engine/text.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

DType ParseComputeType(const std::string& name) {
  const std::map<std::string, DType> types = {
      {"fp32", DType::kFloat32}, {"float32", DType::kFloat32}, {"bf16", DType::kBfloat16},
      {"fp16", DType::kFloat16}, {"float16", DType::kFloat16}, {"bfloat16", DType::kBfloat16}};
  const auto found = types.find(ToLower(name));
  RequireUsage(found != types.end(), "--dtype is '", name, "'; expected fp32, bf16 or fp16");
  return found->second;
}

}  // namespace

std::vector<Context> ParseGpus(const DeviceOptions& options) {
  std::vector<Context> gpus;
  std::istringstream list(options.gpus);
  for (std::string item; std::getline(list, item, ',');) {
    const int id = ParseNumber<int>(Trim(item)).value_or(-1);
    RequireUsage(id >= 0, "--gpus is '", options.gpus,
                 "'; expected numbers from 0 with commas between them, such as 0,1");
    gpus.push_back(Context::Gpu(id));
  }
  return gpus;
}

std::vector<Context> ContextsOf(const DeviceOptions& options, int cpus) {
  std::vector<Context> contexts = ParseGpus(options);
  if (!contexts.empty()) return contexts;
  for (int id = 0; id < cpus; ++id) contexts.push_back(Context::Cpu(id));
  return contexts;
}

BindOptions BindOptionsOf(const DeviceOptions& options) {
  const std::vector<Context> gpus = ParseGpus(options);
  const DType type = ParseComputeType(options.dtype);
  RequireUsage(type == DType::kFloat32 || !gpus.empty(), "--dtype ", options.dtype,
               " needs --gpus; the CPU computes in fp32");
  return {.ctx = gpus.empty() ? Context::Cpu() : gpus.front(),
          .compute_type = type,
          .deterministic = options.deterministic};
}

void RequireGpus(const DeviceOptions& options) {
  for (const Context gpu : ParseGpus(options)) gpu::RequireDevice(gpu.id);
}

}  // namespace shoal
