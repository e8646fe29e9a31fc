#pragma once

#include <cmath>

#include <shoal/ops/operator.h>

#include "engine/random.h"
#include "ops/portable.h"

namespace shoal {

// As many random numbers as one element needs.
class Draws {
 public:
  SHOAL_KERNEL Draws(RandomStream stream, uint32_t sample, uint32_t element)
      : stream_(stream), sample_(sample), element_(element) {}

  SHOAL_KERNEL uint64_t Bits() {
    const auto bits = stream_.Bits(sample_, element_);
    // The counter has no room left, so each further draw takes another key.
    stream_.seed += 0x9E3779B97F4A7C15U;
    return uint64_t{bits.v[0]} << 32U | bits.v[1];
  }

  // In (0, 1).
  SHOAL_KERNEL double Uniform() { return (static_cast<double>(Bits() >> 12U) + 0.5) * 0x1p-52; }

  SHOAL_KERNEL double Normal() {
    const double radius = sqrt(-2 * log(Uniform()));
    return radius * cos(6.283185307179586 * Uniform());
  }

  // Marsaglia and Tsang's method, with a scale of 1.
  SHOAL_KERNEL double Gamma(double shape) {
    if (!(shape > 0 && shape < INFINITY)) return NAN;
    const double boost = shape < 1 ? pow(Uniform(), 1 / shape) : 1;
    const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    while (true) {
      const double x = Normal();
      const double root = 1 + x / sqrt(9 * d);
      const double v = root * root * root;
      if (v > 0 && log(Uniform()) < x * x / 2 + d * (1 - v + log(v))) return d * v * boost;
    }
  }

  // Counts the arrivals of a process of rate 1 before `time`. Most of a long time is skipped by
  // drawing when the n-th comes, with an n so low that it is too late once in 10^15 draws.
  SHOAL_KERNEL double Poisson(double time) {
    if (!(time >= 0 && time < 0x1p62)) return NAN;
    double count = 0;
    while (time > 100) {
      const double skipped = floor(time - 8 * sqrt(time));
      time -= Gamma(skipped);
      count += skipped;
    }
    for (time += log(Uniform()); time > 0; time += log(Uniform())) ++count;
    return count;
  }

 private:
  RandomStream stream_;
  uint32_t sample_;
  uint32_t element_;
};

// As with Dropout, a row's numbers depend on its place in the job's whole batch.
class DrawSource {
 public:
  DrawSource(const OpContext& context, const Shape& shape)
      : state_(context.step), node_(context.node), row_size_(shape.size() / shape[0]) {}

  SHOAL_KERNEL Draws For(int64_t element) const {
    return {{state_->seed, RandomPurpose::kOperator, node_, static_cast<uint32_t>(state_->step)},
            static_cast<uint32_t>(state_->first_sample + element / row_size_),
            static_cast<uint32_t>(element % row_size_)};
  }

 private:
  const StepState* state_;
  uint32_t node_;
  int64_t row_size_;
};

}  // namespace shoal
