#include "ops/cuda/gpu_device.cuh"
#include "ops/vision_kernels.h"

namespace shoal {

void RegisterVisionGpu(Registry& registry) { AddVisionKernels<GpuDevice>(registry); }

}  // namespace shoal
