#include "ops/cpu_device.h"
#include "ops/embedding_bag_kernels.h"

namespace shoal {

void RegisterEmbeddingBagCpu(Registry& registry) {
  registry.AddKernel<EmbeddingBagPlan, EmbeddingBagKernel<CpuDevice>>(CpuDevice::kType);
}

}  // namespace shoal
