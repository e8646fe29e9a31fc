#pragma once

#include <memory>

#include "worker/problem.h"
#include "worker/replica.h"

namespace shoal {

// For a problem with clicks. Blocks, and adds its table to the store. The arguments must outlive
// it.
std::unique_ptr<Replica> MakeClickReplica(const TrainOptions& options, const Problem& problem,
                                          const ClickSpec& spec, const GroupOptions& group,
                                          Engine& engine, KVStore& store);

}  // namespace shoal
