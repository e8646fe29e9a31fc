#include "ops/cpu_device.h"
#include "ops/elementwise_kernels.h"

namespace shoal {

void RegisterElementwiseCpu(Registry& registry) { AddElementwiseKernels<CpuDevice>(registry); }

}  // namespace shoal
