#pragma once

#include <cstdint>
#include <vector>

#include "gpu/simulator/elements.h"

namespace shoal::simulator {

// A convolution by its definition, over any number of axes and with any strides.
struct Convolution {
  enum Role { kData, kWeight, kOutput };
  struct Operand {
    Elements elements;
    std::vector<int64_t> dims;
    std::vector<int64_t> strides;
  };

  // Whether the shapes agree.
  bool IsValid() const;
  // Finds one operand, or its gradient, from the other two.
  void Compute(Role result) const;

  std::vector<Operand> operands;  // By role.
  std::vector<int64_t> stride;
  std::vector<int64_t> dilate;
  std::vector<int64_t> pad;
};

}  // namespace shoal::simulator
