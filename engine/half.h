#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

// The 16-bit floats, for which not every supported compiler has a type.

namespace shoal {

struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

constexpr float ValueOf(Bfloat16 element) {
  return std::bit_cast<float>(uint32_t{element.bits} << 16U);
}

constexpr float ValueOf(Float16 element) {
  const uint32_t exponent = element.bits >> 10U & 0x1FU;
  const uint32_t fraction = element.bits & 0x3FFU;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23U | fraction << 13U);
  return (element.bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

// These round to nearest, ties to even. A finite value stays finite: past the type's range it
// becomes the greatest that there is.

constexpr Bfloat16 NearestBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t rounded =
      std::min((magnitude + 0x7FFFU + (magnitude >> 16U & 1U)) >> 16U, 0x7F7FU);
  const uint32_t special = magnitude == 0x7F800000U ? 0x7F80U : 0x7FC0U;
  return {static_cast<uint16_t>((bits >> 16U & 0x8000U) |
                                (magnitude < 0x7F800000U ? rounded : special))};
}

constexpr Float16 NearestFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  // Added to 0.5, a small value is rounded to a multiple of 2^-24, which is the subnormals' step.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
                             std::bit_cast<uint32_t>(0.5F);
  const uint32_t normal =
      (magnitude - ((127U - 15U) << 23U) + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
  const uint32_t rounded =
      magnitude < std::bit_cast<uint32_t>(0x1p-14F) ? subnormal : std::min(normal, 0x7BFFU);
  const uint32_t special = magnitude == 0x7F800000U ? 0x7C00U : 0x7E00U;
  return {static_cast<uint16_t>((bits >> 16U & 0x8000U) |
                                (magnitude < 0x7F800000U ? rounded : special))};
}

}  // namespace shoal
