#pragma once

#include <vector>

#include "graph/call.h"

namespace shoal {

// Records the call, and returns its visible outputs as arrays without memory.
std::vector<NDArray> DeferCall(const CallRequest& request);

}  // namespace shoal
