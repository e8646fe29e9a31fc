#include "ops/cuda/gpu_device.cuh"
#include "ops/view_kernels.h"

namespace shoal {

void RegisterViewGpu(Registry& registry) { AddViewKernels<GpuDevice>(registry); }

}  // namespace shoal
