#include "ops/cpu_device.h"
#include "ops/loss_kernels.h"

namespace shoal {

void RegisterLossCpu(Registry& registry) { AddLossKernels<CpuDevice>(registry); }

}  // namespace shoal
