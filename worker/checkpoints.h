#pragma once

#include <cstdint>

#include "worker/problem.h"
#include "worker/replica.h"

namespace shoal {

// Throws now if rank 0 could not write its checkpoints or its report later.
void RequireWritableOutputs(const TrainOptions& options);

// Writes PREFIX-symbol.json, and PREFIX-EPOCH.params or PREFIX-EPOCH.safetensors, with any table
// beside it. Every worker calls it, and the one that `leads` writes.
void SaveCheckpoint(const TrainOptions& options, int64_t epoch, const Problem& problem,
                    Replica& replica, bool leads);

}  // namespace shoal
