#pragma once

#include <cstdint>

namespace shoal {

struct RegressionPlan {
  enum class Kind { kLinear, kLogistic, kAbsolute };

  Kind kind;
  float scale = 1;
};

// The output is the input, and every element's gradient is `scale`.
struct ConstantGradientPlan {
  float scale = 1;
  // If set, the gradient is divided by the number of elements above the threshold.
  bool counts_valid = false;
  float threshold = 0;
};

}  // namespace shoal
