#pragma once

#include <string>

#include <shoal/ops/attributes.h>

namespace shoal {

// An optimizer as data, so that it can travel to the servers. The settings include its schedule
// and its clipping; docs/optimizers.md lists them.
struct OptimizerSpec {
  std::string name = "sgd";
  Attributes settings;

  friend bool operator==(const OptimizerSpec&, const OptimizerSpec&) = default;
};

}  // namespace shoal
