#pragma once

#include <shoal/ops/operator.h>

#include "ops/settings.h"

namespace shoal {

// BatchNorm and then ReLU, and the same with a fourth input added between them. The fusion pass
// makes them.
inline constexpr const char* kBatchNormReluOp = "_shoal_batch_norm_relu";
inline constexpr const char* kBatchNormAddReluOp = "_shoal_batch_norm_add_relu";

// As in MXNet's own kernel, the moving variance is the biased one, and Backward updates it.
struct BatchNormParams {
  enum Input { kData, kGamma, kBeta, kResidual };
  enum Output { kOutput, kMean, kInverseStd };
  enum Aux { kMovingMean, kMovingVar };

  double eps = 1e-3;
  float momentum = 0.9F;
  bool fix_gamma = true;
  bool use_global_stats = false;
  bool output_mean_var = false;
  int64_t axis = 1;
  bool relu = false;
  bool residual = false;

  void Describe(Settings& settings) {
    settings.Optional("eps", eps, "Added to the variance.");
    settings.Optional("momentum", momentum, "The share of the moving statistics that is kept.");
    settings.Optional("fix_gamma", fix_gamma, "Uses 1 for gamma, which then gets no gradient.");
    settings.Optional("use_global_stats", use_global_stats,
                      "Uses the moving statistics in training too.");
    settings.Optional("output_mean_var", output_mean_var,
                      "Shows the mean and the inverse standard deviation as outputs.");
    settings.Optional("axis", axis, "The axis of the channels.");
    settings.Ignored({"cudnn_off", "min_calib_range", "max_calib_range"});
  }

  bool UsesBatchStats(bool is_train) const { return is_train && !use_global_stats; }
};

// The data in memory, as (outer, channels / lanes, rows, lanes).
struct BatchNormGeometry {
  BatchNormGeometry(const BatchNormParams& params, const TensorSpec& data);

  int64_t values_per_channel() const { return outer * rows; }

  int64_t outer;
  int64_t channels;
  int64_t rows;
  int64_t lanes;
};

}  // namespace shoal
