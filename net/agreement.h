#pragma once

#include <optional>
#include <string>

#include "net/messages.h"

namespace shoal::protocol {

// How two workers' calls differ, in words that name both; empty if they agree. The values of the
// numbers to be summed may differ.
std::optional<std::string> FindDisagreement(int rank_a, const Call& a, int rank_b, const Call& b);

}  // namespace shoal::protocol
