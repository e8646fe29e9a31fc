#pragma once

#include "ops/settings.h"

namespace shoal {

struct ElementwiseAddParams {
  void Describe(Settings& /*settings*/) {}
};

}  // namespace shoal
