#pragma once

#include <string>
#include <vector>

#include <shoal/engine/shape.h>

#include "engine/random.h"

namespace shoal {

// The first values of a weight or auxiliary state. `initializer` is its __init__ attribute, a name
// or JSON such as ["normal", {"sigma": 0.1}]; if that is empty the variable's name decides.
std::vector<float> InitialValues(const std::string& name, const Shape& shape,
                                 const std::string& initializer, const RandomStream& stream);

}  // namespace shoal
