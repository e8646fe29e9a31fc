#include "ops/cuda/gpu_device.cuh"
#include "ops/elementwise_kernels.h"

namespace shoal {

void RegisterElementwiseGpu(Registry& registry) { AddElementwiseKernels<GpuDevice>(registry); }

}  // namespace shoal
