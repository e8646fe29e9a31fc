#pragma once

#include <cstdint>

#include <shoal/engine/error.h>

namespace shoal {

// For the operators that take any number of inputs.
inline void RequireInputCount(int64_t num_args) {
  constexpr int64_t kMostInputs = 100000;
  Require(num_args >= 1 && num_args <= kMostInputs, "num_args is ", num_args, "; expected 1 to ",
          kMostInputs);
}

}  // namespace shoal
