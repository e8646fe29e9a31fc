#pragma once

#include "ops/settings.h"

// Operators that move elements and compute nothing.

namespace shoal {

// The elements in their order, under another shape: Flatten.
struct CopyParams {
  void Describe(Settings& /*settings*/) {}
};

// The elements in the format of the output. Only the executor's passes make it. The other two also
// multiply or divide the gradient by their auxiliary state, a LossScale.
inline constexpr const char* kConvertOp = "_shoal_convert";
inline constexpr const char* kConvertScalingOp = "_shoal_convert_scaling";
inline constexpr const char* kConvertUnscalingOp = "_shoal_convert_unscaling";
struct ConvertParams {
  enum class Gradient { kAsItIs, kScaled, kUnscaled };
  Gradient gradient = Gradient::kAsItIs;

  void Describe(Settings& /*settings*/) {}
};

// No input or output. Calls Adjust() on its auxiliary state, a LossScale.
inline constexpr const char* kAdjustLossScaleOp = "_shoal_adjust_loss_scale";
struct AdjustLossScaleParams {
  void Describe(Settings& /*settings*/) {}
};

// No input, and an output of zeros. The executor clears gradients that nothing reaches with it.
inline constexpr const char* kClearOp = "_shoal_clear";
struct ClearParams {
  void Describe(Settings& /*settings*/) {}
};

}  // namespace shoal
