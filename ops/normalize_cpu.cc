#include "ops/cpu_device.h"
#include "ops/normalize_kernels.h"

namespace shoal {

void RegisterNormalizeCpu(Registry& registry) { AddNormalizeKernels<CpuDevice>(registry); }

}  // namespace shoal
