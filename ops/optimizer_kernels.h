#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>

#include "ops/update_rules.h"

// The passes of an optimizer over many runs of weights. `rates` has an element for each update.

namespace shoal {

// Squares are first summed over blocks of this many elements, each into an element of `scratch`.
inline constexpr int64_t kNormBlockElements = 2048;

// What scales an update. The kernel reads it from its device's memory, so the host never waits.
struct Norms {
  const double* gradient_squares = nullptr;  // Null unless gradients are clipped by their norm.
  double max_norm = 0;
  const Squares* tensors = nullptr;  // By update, for a TrustRule.

  template <class Rule>
  SHOAL_HOST_DEVICE void Scale([[maybe_unused]] int64_t update, Rule& rule,
                               [[maybe_unused]] Rates& rates) const {
    if constexpr (std::is_same_v<Rule, TrustRule>) {
      rates.lr *= rule.Ratio(tensors[update]);
    } else if (gradient_squares != nullptr) {
      const double rescale = rule.transform.rescale;
      const double norm = fabs(rescale) * sqrt(*gradient_squares);
      if (norm > max_norm) rule.transform.rescale = static_cast<float>(rescale * max_norm / norm);
    }
  }
};

// What is summed for element `i`.
struct GradientSquare {
  SHOAL_HOST_DEVICE Squares operator()(Rates /*rates*/, const float* gradient,
                                       const float* /*weight*/, const float* /*states*/,
                                       int64_t /*size*/, int64_t i) const {
    const double value = gradient[i];
    return {value * value, 0};
  }
};

struct StepSquare {
  Moments moments;

  SHOAL_HOST_DEVICE Squares operator()(Rates rates, const float* /*gradient*/, const float* weight,
                                       const float* states, int64_t size, int64_t i) const {
    const float own_states[] = {states[i], states[size + i]};
    const double value = weight[i];
    const double step = moments.Direction(rates, weight[i], own_states);
    return {value * value, step * step};
  }
};

using Measure = std::variant<GradientSquare, StepSquare>;

SHOAL_HOST_DEVICE inline void operator+=(Squares& sum, Squares term) {
  sum.values += term.values;
  sum.step += term.step;
}

void ApplyRuleCpu(const UpdateRule& rule, std::span<const WeightUpdate> updates,
                  std::span<const Rates> rates, const Norms& norms);
void ApplyRuleGpu(const RunContext& run, const UpdateRule& rule,
                  std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                  const Norms& norms);

// Leave each update's sums at the start of `scratch`, and the sum of their `values` in `total`
// unless that is null. The order of a sum depends only on the sizes.
void MeasureCpu(const Measure& measure, std::span<const WeightUpdate> updates,
                std::span<const Rates> rates, Squares* scratch, double* total);
void MeasureGpu(const RunContext& run, const Measure& measure,
                std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                Squares* scratch, double* total);

}  // namespace shoal
