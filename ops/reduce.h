#pragma once

#include "ops/loop.h"

namespace shoal {

struct ReducePlan {
  enum class Kind { kSum, kMean, kProduct, kNanSum, kNanProduct, kMax, kMin, kNorm1, kNorm2 };

  Kind kind;
  Shape kept;  // The input's shape, with 1 along the reduced axes.
};

// The position of the first greatest or least element of each line.
struct ExtremePlan {
  Lines lines;
  bool greatest;
};

// The first `count` elements of each line in sorted order, where equal ones keep theirs. The last
// output is hidden, and holds those positions for Backward.
struct RankPlan {
  enum class Result { kIndices, kValues, kMask, kBoth };

  Lines lines;
  int64_t count;
  bool ascending;
  Result result;
};

}  // namespace shoal
