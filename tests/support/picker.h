#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace shoal::test {

// Draws one of the choices that it is called with.
template <class Choice = int64_t>
struct Picker {
  Choice operator()(const std::vector<Choice>& choices) const {
    return choices[random() % choices.size()];
  }

  std::mt19937& random;
};

}  // namespace shoal::test
