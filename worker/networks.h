#pragma once

#include <cstdint>
#include <string>

#include <shoal/graph/symbol.h>

namespace shoal {

// A built-in classifier. It reads "data" and ends in the SoftmaxOutput "softmax".
struct Network {
  std::string name;
  // What it is made for, and so what it gets when nothing else is said.
  Shape sample_shape;
  int64_t num_classes = 0;
  Symbol (*build)(const Shape& sample_shape, int64_t num_classes) = nullptr;
};

// Throws UsageError for an unknown name.
const Network& FindNetwork(const std::string& name);

}  // namespace shoal
