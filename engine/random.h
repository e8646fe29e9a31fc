#pragma once

#include <Random123/philox.h>

#include <cstdint>

namespace shoal {

// What random numbers are for. Two purposes never share any, whatever their counters.
enum class RandomPurpose : uint32_t {
  kOperator,
  kInitializer,
  kShuffle,
  kSyntheticData,
  kTableRow
};

// Counter-based random bits: the same address gives the same bits, in any order, on any device.
struct RandomStream {
  uint64_t seed = 0;
  RandomPurpose purpose = RandomPurpose::kOperator;
  uint32_t subject = 0;  // Such as a node or a weight; below 2^28.
  uint32_t step = 0;     // Or epoch.

  // Four 32-bit words, in the member `v`.
  R123_CUDA_DEVICE philox4x32_ctr_t Bits(uint32_t sample, uint32_t block) const {
    const philox4x32_ctr_t counter = {
        {block, sample, step, static_cast<uint32_t>(purpose) << 28U | subject}};
    const philox4x32_key_t key = {
        {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32U)}};
    return philox4x32(counter, key);
  }
};

// In [0, 1).
R123_CUDA_DEVICE inline float UniformFromBits(uint32_t bits) {
  return static_cast<float>(bits >> 8U) * 0x1p-24F;
}

}  // namespace shoal
