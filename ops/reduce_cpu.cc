#include "ops/cpu_device.h"
#include "ops/reduce_kernels.h"

namespace shoal {

void RegisterReduceCpu(Registry& registry) { AddReduceKernels<CpuDevice>(registry); }

}  // namespace shoal
