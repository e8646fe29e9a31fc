#pragma once

#include "ops/loop.h"

namespace shoal {

// A second input says how many elements of each line take part; the rest get 0.
struct SoftmaxPlan {
  Lines lines;
  float scale = 1;  // Multiplies the data first.
  bool logarithmic = false;
};

// Each line is one channel of one sample. Hidden outputs keep its mean and inverse deviation.
struct InstanceNormPlan {
  Lines lines;
  int64_t channels;
  float eps;
};

// A hidden output keeps each line's norm.
struct L2NormPlan {
  Lines lines;
  float eps;
};

// The lines run along the channels. A hidden output keeps the base of each element's divisor.
struct ResponseNormPlan {
  Lines lines;
  int64_t window = 0;
  float alpha = 1e-4F;
  float beta = 0.75;
  float knorm = 2;
};

}  // namespace shoal
