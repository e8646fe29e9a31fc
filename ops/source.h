#pragma once

#include <cstdint>

namespace shoal {

// Element i is start + step * (i / repeat).
struct FillPlan {
  double start = 0;
  double step = 0;
  int64_t repeat = 1;
};

struct EyePlan {
  int64_t columns;
  int64_t diagonal;
};

// With inputs, their elements take the place of `a` and `b`, each for a run of the output.
struct RandomPlan {
  enum class Law {
    kUniform,
    kNormal,
    kExponential,
    kGamma,
    kPoisson,
    kNegativeBinomial,
    kGeneralizedNegativeBinomial,
    kInteger,
  };

  Law law;
  double a = 0;
  double b = 0;
};

// A second output gets the logarithms of the chances of what was drawn.
struct MultinomialPlan {
  int64_t classes;
  int64_t draws;  // For each distribution.
};

struct ShufflePlan {};

}  // namespace shoal
