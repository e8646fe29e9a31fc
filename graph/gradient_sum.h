#pragma once

#include <cstdint>
#include <optional>

#include <shoal/engine/ndarray.h>
#include <shoal/ops/operator.h>

#include "graph/call_task.h"

namespace shoal {

// The gradient of one value, as its parts arrive. A part covers a window: the elements from
// `offset` on, in any shape. Memory is taken at the first part.
class GradientSum {
 public:
  GradientSum(TensorSpec spec, Context ctx, Engine& engine);
  // Sums in `target`, and with kAdd on top of what it holds.
  GradientSum(const NDArray& target, OpRequest request);

  // Where a kernel on `ctx` can put a part itself, or nothing if it has to come through Add.
  std::optional<KernelOperand> Claim(int64_t offset, const Shape& shape, Context ctx, bool can_add);
  // `part` is on any context, and is left as it is.
  void Add(int64_t offset, const NDArray& part);

  bool started() const { return started_; }
  // The sum so far, which is zeros if there was no part.
  const NDArray& Total();

 private:
  const NDArray& Memory();
  // Whether a part of `size` elements is the first and covers all, so that it can be written.
  bool StartsWith(int64_t size);

  TensorSpec spec_;
  Context ctx_;
  Engine* engine_;
  NDArray sum_;
  bool started_ = false;
};

// An array of ones in host memory, like `like`. Throws unless it holds floating-point numbers.
NDArray HostOnesLike(const NDArray& like);

}  // namespace shoal
