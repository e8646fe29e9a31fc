#include "ops/cpu_device.h"
#include "ops/source_kernels.h"

namespace shoal {

void RegisterSourceCpu(Registry& registry) { AddSourceKernels<CpuDevice>(registry); }

}  // namespace shoal
