#pragma once

#include <cudnn.h>

#include <mutex>

#include <shoal/engine/engine.h>

#include "engine/cuda/library.h"

// What the users of cuDNN share.

// Calls one of cuDNN's functions, and throws if it fails.
#define SHOAL_CUDNN(name, ...)                                                                     \
  ::shoal::gpu::CheckCudnn(SHOAL_LIBRARY_FUNCTION(::shoal::gpu::kCudnnLibrary, name)(__VA_ARGS__), \
                           "running " #name)

namespace shoal::gpu {

inline constexpr const char* kCudnnLibrary = "libcudnn.so.9";

void CheckCudnn(cudnnStatus_t status, const char* action);

// The stream's own handle, for the thread that is using the stream.
cudnnHandle_t CudnnHandleFor(const RunContext& run);

// Selects a GPU and lends a stream and its handle for making plans, to one thread at a time.
class CudnnPlanning {
 public:
  explicit CudnnPlanning(int device);

  const RunContext& run() const { return run_; }
  cudnnHandle_t handle() const { return CudnnHandleFor(run_); }

 private:
  std::unique_lock<std::mutex> lock_;
  RunContext run_;
};

}  // namespace shoal::gpu
