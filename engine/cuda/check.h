#pragma once

#include <cuda_runtime_api.h>

namespace shoal::gpu {

// Throws unless `status` is success. `action` completes "CUDA failed while ...".
void Check(cudaError_t status, const char* action);

}  // namespace shoal::gpu
