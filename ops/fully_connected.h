#pragma once

#include <shoal/ops/operator.h>

#include "ops/settings.h"

namespace shoal {

// FullyConnected and then ReLU. The fusion pass makes it.
inline constexpr const char* kFullyConnectedReluOp = "_shoal_fully_connected_relu";

struct FullyConnectedParams {
  enum Input { kData, kWeight, kBias };

  int64_t num_hidden = 0;
  bool no_bias = false;
  bool flatten = true;
  bool relu = false;

  void Describe(Settings& settings) {
    settings.Required("num_hidden", num_hidden, "The number of output units.");
    settings.Optional("no_bias", no_bias, "Leaves out the bias.");
    settings.Optional("flatten", flatten, "Joins all axes but the first; else uses the last.");
  }
};

// output (rows, units) = data (rows, features) times the transpose of weight (units, features).
struct FullyConnectedSizes {
  explicit FullyConnectedSizes(const OperatorSetup& setup)
      : units(setup.inputs[FullyConnectedParams::kWeight].shape[0]),
        features(setup.inputs[FullyConnectedParams::kWeight].shape[1]),
        rows(setup.outputs[0].shape.size() / units) {}

  int64_t units;
  int64_t features;
  int64_t rows;
};

}  // namespace shoal
