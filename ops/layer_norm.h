#pragma once

#include <shoal/ops/operator.h>

#include "ops/host_device.h"
#include "ops/settings.h"

namespace shoal {

struct LayerNormParams {
  enum Input { kData, kGamma, kBeta };
  enum Output { kOutput, kMean, kStd };

  int64_t axis = -1;
  float eps = 1e-5F;
  bool output_mean_var = false;

  void Describe(Settings& settings) {
    settings.Optional("axis", axis, "The axis to normalise.");
    settings.Optional("eps", eps, "Is added to the variance.");
    settings.Optional("output_mean_var", output_mean_var,
                      "Also outputs the mean and sqrt(variance + eps), which pass no gradient.");
  }
};

// The data as `rows` of `channels` values, which lie `stride` apart.
struct LayerNormGeometry {
  LayerNormGeometry(const LayerNormParams& params, const OperatorSetup& setup);

  SHOAL_HOST_DEVICE int64_t StartOf(int64_t row) const {
    return stride == 1 ? row * channels : row / stride * channels * stride + row % stride;
  }

  int64_t rows;
  int64_t channels;
  int64_t stride;
};

}  // namespace shoal
