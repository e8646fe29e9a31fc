#pragma once

#include "ops/deconvolution_kernel.h"
#include "ops/sampling_kernel.h"
#include "ops/suppression_kernel.h"

namespace shoal {

template <class Device>
void AddVisionKernels(Registry& registry) {
  registry.AddKernel<DeconvolutionPlan, DeconvolutionKernel<Device>>(Device::kType);
  registry.AddKernel<ResizePlan, SamplingKernel<Device>>(Device::kType);
  registry.AddKernel<WarpPlan, SamplingKernel<Device>>(Device::kType);
  registry.AddKernel<SuppressionPlan, SuppressionKernel<Device>>(Device::kType);
}

}  // namespace shoal
