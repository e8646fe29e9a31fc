#include "ops/cuda/gpu_device.cuh"
#include "ops/reduce_kernels.h"

namespace shoal {

void RegisterReduceGpu(Registry& registry) { AddReduceKernels<GpuDevice>(registry); }

}  // namespace shoal
