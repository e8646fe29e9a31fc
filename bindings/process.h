#pragma once

#include <shoal/graph/executor.h>

namespace shoal::capi {

// For the next Forward of any executor. As in MXNet, they all draw from one sequence, which
// MXRandomSeed restarts.
RandomPosition TakeRandomPosition();

}  // namespace shoal::capi
