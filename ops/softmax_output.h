#pragma once

#include <cmath>

#include <shoal/ops/operator.h>

#include "ops/host_device.h"
#include "ops/settings.h"

namespace shoal {

struct SoftmaxOutputParams {
  enum Input { kData, kLabel };
  enum class Normalization { kNull, kBatch, kValid };

  float grad_scale = 1;
  float ignore_label = -1;
  bool multi_output = false;
  bool use_ignore = false;
  bool preserve_shape = false;
  Normalization normalization = Normalization::kNull;
  bool out_grad = false;
  float smooth_alpha = 0;

  void Describe(Settings& settings) {
    settings.Optional("grad_scale", grad_scale, "Multiplies the gradient.");
    settings.Optional("ignore_label", ignore_label, "The label that use_ignore passes over.");
    settings.Optional("multi_output", multi_output, "Takes the softmax along axis 1.");
    settings.Optional("use_ignore", use_ignore, "Gives no gradient where the label is ignored.");
    settings.Optional("preserve_shape", preserve_shape, "Takes the softmax along the last axis.");
    settings.Choice("normalization", normalization, {"null", "batch", "valid"},
                    "Divides the gradient by 1, the batch size, or the labels not ignored.");
    settings.Optional("out_grad", out_grad, "Multiplies the gradient by the output's gradient.");
    settings.Optional("smooth_alpha", smooth_alpha,
                      "The share of each target given to other classes.");
  }
};

// The data as (outer, classes, inner), with a label for each of outer * inner, unless the labels
// are soft and shaped like the data.
struct SoftmaxOutputGeometry {
  SoftmaxOutputGeometry(const SoftmaxOutputParams& settings, const OperatorSetup& setup);

  SHOAL_HOST_DEVICE int64_t labels() const { return outer * inner; }
  // The offset of the first class that a label is about. The others follow `inner` apart.
  SHOAL_HOST_DEVICE int64_t FirstClassOf(int64_t label) const {
    return label / inner * classes * inner + label % inner;
  }

  SHOAL_HOST_DEVICE bool IsIgnoreLabel(float label) const {
    return truncf(label) == truncf(params.ignore_label);
  }

  // The probability that a hard label asks of a class.
  SHOAL_HOST_DEVICE float Target(float label, int64_t candidate) const {
    const float alpha = params.multi_output ? 0 : params.smooth_alpha;
    if (static_cast<float>(candidate) == truncf(label)) return 1 - alpha;
    return alpha == 0 ? 0 : alpha / static_cast<float>(classes - 1);
  }

  // What multiplies (probability - target). `valid` counts the labels other than ignore_label.
  SHOAL_HOST_DEVICE float GradientScale(int64_t valid) const {
    using Normalization = SoftmaxOutputParams::Normalization;
    if (soft_labels) return params.grad_scale;
    int64_t divisor = params.normalization == Normalization::kBatch ? labels() : inner;
    if (params.normalization == Normalization::kValid) divisor = valid > 0 ? valid : 1;
    return params.grad_scale / static_cast<float>(divisor);
  }

  SoftmaxOutputParams params;
  int64_t outer;
  int64_t classes;
  int64_t inner;
  bool soft_labels;
};

}  // namespace shoal
