#pragma once

#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/engine/ndarray.h>
#include <shoal/ops/operator.h>

// The checks of what Executor::Backward and SplitExecutor::Backward are given.

namespace shoal {

inline void CheckHeadGradientCount(const std::vector<NDArray>& given, size_t outputs) {
  Require(given.size() <= outputs, "Backward: got ", given.size(), " head gradients for ", outputs,
          " outputs");
}

// For output `index`, which is no loss.
inline void CheckHeadGradient(const std::vector<NDArray>& given, size_t index,
                              const std::string& name, const TensorSpec& output,
                              const Engine& engine) {
  Require(index < given.size() && !given[index].is_null(), "Backward: output '", name,
          "' is no loss, so it needs a head gradient");
  const NDArray& gradient = given[index];
  Require(gradient.shape() == output.shape && gradient.dtype() == output.dtype,
          "Backward: the head gradient of '", name, "' is ", gradient.dtype(), " ",
          gradient.shape(), " but the output is ", output.dtype, " ", output.shape);
  Require(&gradient.engine() == &engine, "Backward: the head gradient of '", name,
          "' belongs to another engine than the executor");
}

}  // namespace shoal
