#include "ops/cuda/gpu_device.cuh"
#include "ops/loss_kernels.h"

namespace shoal {

void RegisterLossGpu(Registry& registry) { AddLossKernels<GpuDevice>(registry); }

}  // namespace shoal
