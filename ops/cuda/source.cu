#include "ops/cuda/gpu_device.cuh"
#include "ops/source_kernels.h"

namespace shoal {

void RegisterSourceGpu(Registry& registry) { AddSourceKernels<GpuDevice>(registry); }

}  // namespace shoal
