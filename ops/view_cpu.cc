#include "ops/cpu_device.h"
#include "ops/view_kernels.h"

namespace shoal {

void RegisterViewCpu(Registry& registry) { AddViewKernels<CpuDevice>(registry); }

}  // namespace shoal
