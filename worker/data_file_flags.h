#pragma once

#include <string_view>

#include "worker/train.h"

namespace shoal {

// For a network that trains on one `kind` of file, which holds its labels and decides its shapes.
// Throws UsageError without such a file, or for a flag that would say those: it "is not for"
// `user`.
void RequireOnlyDataFile(const TrainOptions& options, std::string_view kind, std::string_view user);

}  // namespace shoal
