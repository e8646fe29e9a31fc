#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "ops/host_device.h"

// Functions without calls or branches, so that loops over them vectorise as those over libm's do
// not. Each is accurate to about 1e-6 and keeps NaN. A GPU uses its own library instead.

namespace shoal {
namespace vector_math_internal {

// exp(x) is power * (1 + rest).
struct ExpParts {
  float power;
  float rest;
};

// For x in [-87, 88.3].
inline ExpParts SplitExp(float x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
  constexpr float kRounder = 12582912;
  const float shifted = x * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  // ln 2 in two parts, of which the first has an exact product with n.
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
  const float r2 = r * r;
  const float series = (0.5F + r * (1.0F / 6)) + r2 * ((1.0F / 24 + r * (1.0F / 120)) +
                                                       r2 * (1.0F / 720 + r * (1.0F / 5040)));
  return {std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23), r + r2 * series};
}

}  // namespace vector_math_internal

// Gives 0 below exp(-87), so that no result is denormal.
SHOAL_HOST_DEVICE inline float VectorExp(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // The last binade is reached by a factor of e, because 2^128 is no float.
  const bool large = x > 88;
  const float lowered = x > 89 ? 88 : (large ? x - 1 : x);
  const auto [power, rest] = vector_math_internal::SplitExp(x < -87 ? -87 : lowered);
  const float factor = x < -87 ? 0 : (large ? 2.71828183F : 1);
  return power * (1 + rest) * factor;
#endif
}

SHOAL_HOST_DEVICE inline float VectorTanh(float x) {
#ifdef __CUDA_ARCH__
  return tanhf(x);
#else
  const float size = std::fabs(x);
  const auto [power, rest] = vector_math_internal::SplitExp(2 * (size > 10 ? 10 : size));
  const float exp_minus_one = power * rest + (power - 1);
  return std::copysign(exp_minus_one / (exp_minus_one + 2), x);
#endif
}

// Gives 0 below sigmoid(-87).
SHOAL_HOST_DEVICE inline float VectorSigmoid(float x) {
#ifdef __CUDA_ARCH__
  return 1 / (1 + expf(-x));
#else
  const float limited = x < -87 ? -87 : (x > 30 ? 30 : x);
  const auto [power, rest] = vector_math_internal::SplitExp(-limited);
  return (x < -87 ? 0.0F : 1.0F) / (1 + power * (1 + rest));
#endif
}

// The standard normal distribution at one point.
struct NormalValues {
  float below;  // The chance of a smaller value.
  float density;
};

// Its error is absolute, and there are no tails beyond 6.
SHOAL_HOST_DEVICE inline NormalValues VectorNormal(float x) {
  constexpr float kPeak = 0.3989422804F;
#ifdef __CUDA_ARCH__
  return {0.5F * (1 + erff(x * 0.7071067812F)), kPeak * expf(-0.5F * x * x)};
#else
  const bool far = std::fabs(x) > 6;
  const float size = far ? 6 : std::fabs(x);
  const auto [power, rest] = vector_math_internal::SplitExp(-0.5F * size * size);
  const float density = power * (1 + rest) * (far ? 0 : kPeak);
  // Formula 26.2.17 of Abramowitz and Stegun.
  const float t = 1 / (1 + 0.2316419F * size);
  const float tail =
      density * t *
      (0.319381530F +
       t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  return {x < 0 ? tail : 1 - tail, density};
#endif
}

}  // namespace shoal
