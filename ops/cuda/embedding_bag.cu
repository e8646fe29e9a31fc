#include "ops/cuda/gpu_device.cuh"
#include "ops/embedding_bag_kernels.h"

namespace shoal {

void RegisterEmbeddingBagGpu(Registry& registry) {
  registry.AddKernel<EmbeddingBagPlan, EmbeddingBagKernel<GpuDevice>>(GpuDevice::kType);
}

}  // namespace shoal
