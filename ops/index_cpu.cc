#include "ops/cpu_device.h"
#include "ops/index_kernels.h"

namespace shoal {

void RegisterIndexCpu(Registry& registry) { AddIndexKernels<CpuDevice>(registry); }

}  // namespace shoal
