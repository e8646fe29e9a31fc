#pragma once

#include "ops/builtin_property.h"

namespace shoal {

// The settings of `op` if it is of their kind, and otherwise null.
template <class Params>
const Params* ParamsOf(const OperatorProperty* op) {
  const auto* property = dynamic_cast<const BuiltinProperty<Params>*>(op);
  return property == nullptr ? nullptr : &property->params();
}

}  // namespace shoal
