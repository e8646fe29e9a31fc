#include "ops/cpu_device.h"
#include "ops/vision_kernels.h"

namespace shoal {

void RegisterVisionCpu(Registry& registry) { AddVisionKernels<CpuDevice>(registry); }

}  // namespace shoal
