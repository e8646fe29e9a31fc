#pragma once

#include <cmath>
#include <cstdint>

#include "ops/host_device.h"

namespace shoal {

// Dynamic loss scaling for float16, in device memory and all zero at first, so that a captured
// graph needs no word from the host. A step is never skipped, since its first gradients are on
// their way before the last is known: an element that has overflowed counts as 0 instead.
struct LossScale {
  // Losses are summed over the batch, not averaged, so gradients start larger than is usual.
  static constexpr int32_t kFirstExponent = 7;
  static constexpr int32_t kLargestExponent = 24;
  static constexpr int32_t kStepsBeforeRaising = 1000;

  SHOAL_HOST_DEVICE float Factor() const { return ldexpf(1, kFirstExponent + shift); }

  // Before a Forward, learns from the Backward before it, if there was one.
  SHOAL_HOST_DEVICE void Adjust() {
    if (overflowed != 0) {
      if (kFirstExponent + shift > -kLargestExponent) --shift;
      clean_steps = 0;
    } else if (used != 0 && ++clean_steps == kStepsBeforeRaising) {
      if (kFirstExponent + shift < kLargestExponent) ++shift;
      clean_steps = 0;
    }
    used = 0;
    overflowed = 0;
  }

  int32_t shift;
  int32_t clean_steps;
  // A conversion that unscales a gradient sets the first to 1, and the second too if it has met an
  // element that is not finite.
  int32_t used;
  int32_t overflowed;
};

}  // namespace shoal
