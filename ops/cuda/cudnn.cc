#include "ops/cuda/cudnn.h"

#include <map>

#include "engine/gpu.h"

namespace shoal::gpu {

void CheckCudnn(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  Fail("cuDNN failed while ", action, ": ",
       SHOAL_LIBRARY_FUNCTION(kCudnnLibrary, cudnnGetErrorString)(status));
}

// A handle has streams of its own, which join a capture, so two streams must not share one. Plans
// refer to the handle that built them, so none is destroyed.
cudnnHandle_t CudnnHandleFor(const RunContext& run) {
  static std::mutex mutex;
  static auto* const handles = new std::map<std::pair<int, GpuStream>, cudnnHandle_t>;
  const std::lock_guard lock(mutex);
  cudnnHandle_t& handle = (*handles)[{run.ctx.id, run.stream}];
  if (handle == nullptr) SHOAL_CUDNN(cudnnCreate, &handle);
  SHOAL_CUDNN(cudnnSetStream, handle, static_cast<cudaStream_t>(run.stream));
  return handle;
}

CudnnPlanning::CudnnPlanning(int device) {
  static std::mutex mutex;
  static auto* const streams = new std::map<int, GpuStream>;
  lock_ = std::unique_lock(mutex);
  GpuStream& stream = (*streams)[device];
  if (stream == nullptr) stream = CreateStream(device, /*urgent=*/false);
  SetDevice(device);
  run_ = {Context::Gpu(device), stream};
}

}  // namespace shoal::gpu
