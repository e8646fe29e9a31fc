#include "ops/cuda/gpu_device.cuh"
#include "ops/normalize_kernels.h"

namespace shoal {

void RegisterNormalizeGpu(Registry& registry) { AddNormalizeKernels<GpuDevice>(registry); }

}  // namespace shoal
