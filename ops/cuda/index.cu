#include "ops/cuda/gpu_device.cuh"
#include "ops/index_kernels.h"

namespace shoal {

void RegisterIndexGpu(Registry& registry) { AddIndexKernels<GpuDevice>(registry); }

}  // namespace shoal
