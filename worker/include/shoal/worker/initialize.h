#pragma once

#include <cstdint>
#include <string>

#include <shoal/engine/ndarray.h>

namespace shoal {

struct InitializeOptions {
  // As in MXNet's __init__ attribute: a name, or JSON such as ["normal", {"sigma": 0.1}]. If it is
  // empty, the variable's name decides.
  std::string initializer;
  uint64_t seed = 0;
};

// Gives the variable `name` its first values, and blocks until they are there. They depend on the
// name, the shape and the options, and not on the device or on earlier calls.
void Initialize(const std::string& name, const NDArray& array,
                const InitializeOptions& options = {});

}  // namespace shoal
