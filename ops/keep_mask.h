#pragma once

#include <shoal/ops/operator.h>

#include "engine/random.h"
#include "ops/host_device.h"

namespace shoal {

// Where in a node's random numbers a block of four elements of a mask is.
struct MaskAddress {
  uint32_t node;
  uint64_t sample;
  int64_t block;
};

// Writes at most `count` elements of the block: 0 with the chance `p`, and otherwise 1.
SHOAL_HOST_DEVICE inline void DrawKeepMask(const StepState& state, MaskAddress address, float p,
                                           int64_t count, uint8_t* mask) {
  const RandomStream stream{state.seed, RandomPurpose::kOperator, address.node,
                            static_cast<uint32_t>(state.step)};
  const auto bits =
      stream.Bits(static_cast<uint32_t>(address.sample), static_cast<uint32_t>(address.block));
  for (int64_t i = 0; i < 4 && i < count; ++i) mask[i] = UniformFromBits(bits.v[i]) >= p ? 1 : 0;
}

}  // namespace shoal
