#include <nvtx3/nvToolsExt.h>

#include "engine/gpu.h"

namespace shoal::gpu {

void PushRange(const std::string& name) { nvtxRangePushA(name.c_str()); }

void PopRange() noexcept { nvtxRangePop(); }

}  // namespace shoal::gpu
