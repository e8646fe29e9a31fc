#pragma once

#include "ops/binary_functions.h"
#include "ops/loop.h"
#include "ops/unary_functions.h"

namespace shoal {

struct UnaryPlan {
  Unary function;
  float a = 0;
  float b = 0;
};

// function(data, scalar), or function(scalar, data).
struct ScalarPlan {
  Binary function;
  float scalar = 1;
  bool reversed = false;
};

// Both inputs, broadcast to the output.
struct BinaryPlan {
  Binary function;
  Strided lhs;
  Strided rhs;
};

// Slopes for the negative elements are drawn into the second output.
struct RandomLeakPlan {
  float lower;
  float upper;
};

// Each element of the condition stands for this many of the others.
struct WherePlan {
  int64_t span;
};

struct SumPlan {};
struct CastPlan {};

}  // namespace shoal
