#pragma once

#include "support/bound_symbol.h"

namespace shoal::test {

using Loss = std::function<double(const BoundSymbol&)>;

// The loss whose gradients by the outputs are the head gradients.
inline double WeightedOutputs(const BoundSymbol& bound) {
  double loss = 0;
  for (size_t i = 0; i < bound.heads.size(); ++i) {
    const Values output = bound.executor.outputs()[i].ToVector();
    loss = std::inner_product(output.begin(), output.end(), bound.heads[i].ToVector().begin(), loss,
                              std::plus(), [](double a, double b) { return a * b; });
  }
  return loss;
}

// Compares Backward with central differences of `loss`, at up to 24 elements of each argument.
inline void CheckGradients(BoundSymbol& bound, const Loss& loss = WeightedOutputs,
                           bool is_train = true) {
  bound.ForwardBackward(is_train);
  std::mt19937 random(3);
  for (const auto& [name, array] : bound.executor.grad_dict()) {
    const Values gradient = array.ToVector();
    Values values = bound.Argument(name);
    // Less than half the distance between two of SpreadValues.
    const float step = std::min(0.01F, 0.8F / static_cast<float>(values.size() + 1));
    for (size_t probe = 0; probe < std::min<size_t>(24, values.size()); ++probe) {
      const size_t i = values.size() <= 24 ? probe : random() % values.size();
      const float centre = values[i];
      double difference = 0;
      for (const float direction : {1.0F, -1.0F}) {
        values[i] = centre + direction * step;
        bound.Set(name, values);
        bound.Forward(is_train);
        difference += direction * loss(bound);
      }
      values[i] = centre;
      ASSERT_NEAR(gradient[i], difference / (2 * step), 4e-3 * (1 + std::abs(gradient[i])))
          << name << "[" << i << "]";
    }
    bound.Set(name, values);
  }
}

}  // namespace shoal::test
