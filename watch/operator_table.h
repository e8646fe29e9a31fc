#pragma once

#include <string>
#include <vector>

#include "net/profile_pages.h"

namespace shoal {

// The lines of a table of the operator types on which the workers' CPUs spent most. There are none
// if no operator ran on a CPU.
std::vector<std::string> TabulateCostliestOperators(const protocol::JobProfile& job);

}  // namespace shoal
