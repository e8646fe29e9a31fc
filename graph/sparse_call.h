#pragma once

#include <vector>

#include "graph/call.h"

// Direct calls on sparse arrays, and on weights with sparse gradients. Each becomes dense calls on
// the rows that it touches.

namespace shoal {

bool IsSparseCall(const CallRequest& request);
// It waits for dense indices.
NDArray RunSparseCall(const CallRequest& request);

// Replaces a row_sparse array by the sum of others like it.
void AssignSum(const NDArray& total, const std::vector<NDArray>& terms);

}  // namespace shoal
