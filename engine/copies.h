#pragma once

#include <vector>

#include <shoal/engine/ndarray.h>

namespace shoal {

// Between arrays of one engine and the same number of bytes, which on a GPU must not overlap.
struct ArrayCopy {
  NDArray source;
  NDArray target;
  int priority = 0;
};

// Queues one task for each pair of contexts.
void QueueCopies(std::vector<ArrayCopy> copies);

// `array`, or a copy of it on `ctx`.
NDArray OnContext(const NDArray& array, Context ctx);

// For use inside a task that names the arrays, in a lane that may reach them.
void CopyInTask(const RunContext& run, const NDArray& source, const NDArray& target);
void ZeroInTask(const RunContext& run, const NDArray& array);

}  // namespace shoal
