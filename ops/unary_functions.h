#pragma once

#include <cmath>

#include "ops/activation.h"
#include "ops/host_device.h"
#include "ops/vector_math.h"

// X(enumerator, name, what the slope follows from, value, slope, help). The value is of x, with the
// settings a and b. In the slope, x is the input or the output, as the third column says.
// clang-format off
#define SHOAL_UNARY_FUNCTIONS(X) \
  X(kAbs, "abs", kInput, fabsf(x), Sign(x), "|x|.") \
  X(kArccos, "arccos", kInput, acosf(x), -1 / sqrtf(1 - x * x), "The inverse cosine.") \
  X(kArccosh, "arccosh", kInput, acoshf(x), 1 / sqrtf(x * x - 1), "The inverse of cosh.") \
  X(kArcsin, "arcsin", kInput, asinf(x), 1 / sqrtf(1 - x * x), "The inverse sine.") \
  X(kArcsinh, "arcsinh", kInput, asinhf(x), 1 / sqrtf(x * x + 1), "The inverse of sinh.") \
  X(kArctan, "arctan", kInput, atanf(x), 1 / (1 + x * x), "The inverse tangent.") \
  X(kArctanh, "arctanh", kInput, atanhf(x), 1 / (1 - x * x), "The inverse of tanh.") \
  X(kCbrt, "cbrt", kOutput, cbrtf(x), 1 / (3 * x * x), "The cube root.") \
  X(kCeil, "ceil", kFlat, ceilf(x), 0, "Rounds up.") \
  X(kClip, "clip", kInput, x < a ? a : (x > b ? b : x), x >= a && x <= b, "Limits each element.") \
  X(kCos, "cos", kInput, cosf(x), -sinf(x), "The cosine.") \
  X(kCosh, "cosh", kInput, coshf(x), sinhf(x), "The hyperbolic cosine.") \
  X(kDegrees, "degrees", kNothing, x * kRadian, kRadian, "Radians to degrees.") \
  X(kErf, "erf", kInput, erff(x), 1.1283791671F * expf(-x * x), "The error function.") \
  X(kExp, "exp", kOutput, expf(x), x, "e to the power x.") \
  X(kExpm1, "expm1", kInput, expm1f(x), expf(x), "exp(x) - 1.") \
  X(kFix, "fix", kFlat, truncf(x), 0, "Rounds towards 0.") \
  X(kFloor, "floor", kFlat, floorf(x), 0, "Rounds down.") \
  X(kGamma, "gamma", kInput, tgammaf(x), tgammaf(x) * Digamma(x), "The gamma function.") \
  X(kGammaln, "gammaln", kInput, lgammaf(x), Digamma(x), "The logarithm of |gamma(x)|.") \
  X(kHardSigmoid, "hard_sigmoid", kOutput, fminf(1, fmaxf(0, a * x + b)), x > 0 && x < 1 ? a : 0, "alpha x + beta, limited to [0, 1].") \
  X(kLog, "log", kInput, logf(x), 1 / x, "The natural logarithm.") \
  X(kLog10, "log10", kInput, log10f(x), 0.4342944819F / x, "The logarithm to base 10.") \
  X(kLog1p, "log1p", kInput, log1pf(x), 1 / (1 + x), "log(1 + x).") \
  X(kLog2, "log2", kInput, log2f(x), 1.4426950409F / x, "The logarithm to base 2.") \
  X(kLogicalNot, "logical_not", kFlat, x == 0, 0, "1 where x is 0, and else 0.") \
  X(kNegative, "negative", kNothing, -x, -1, "-x.") \
  X(kRadians, "radians", kNothing, x / kRadian, 1 / kRadian, "Degrees to radians.") \
  X(kRcbrt, "rcbrt", kOutput, 1 / cbrtf(x), -x * x * x * x / 3, "1 / cbrt(x).") \
  X(kReciprocal, "reciprocal", kOutput, 1 / x, -x * x, "1 / x.") \
  X(kRelu, "relu", kOutput, Relu(x), x > 0, "max(x, 0).") \
  X(kRint, "rint", kFlat, x - floorf(x) <= 0.5F ? floorf(x) : ceilf(x), 0, "Rounds, and a half down.") \
  X(kRound, "round", kFlat, roundf(x), 0, "Rounds, and a half away from 0.") \
  X(kRsqrt, "rsqrt", kOutput, 1 / sqrtf(x), -x * x * x / 2, "1 / sqrt(x).") \
  X(kSigmoid, "sigmoid", kOutput, VectorSigmoid(x), x * (1 - x), "1 / (1 + exp(-x)).") \
  X(kSign, "sign", kFlat, Sign(x), 0, "-1, 0 or 1.") \
  X(kSin, "sin", kInput, sinf(x), cosf(x), "The sine.") \
  X(kSinh, "sinh", kInput, sinhf(x), coshf(x), "The hyperbolic sine.") \
  X(kSmoothL1, "smooth_l1", kInput, fabsf(x) * a * a > 1 ? fabsf(x) - 0.5F / (a * a) : 0.5F * a * a * x * x, fabsf(x) * a * a > 1 ? Sign(x) : a * a * x, "(scalar x)^2 / 2 near 0, and a line of slope 1 beyond.") \
  X(kSoftsign, "softsign", kOutput, SoftSignFunction::Value(x), SoftSignFunction::Slope(x), "x / (1 + |x|).") \
  X(kSqrt, "sqrt", kOutput, sqrtf(x), 0.5F / x, "The square root.") \
  X(kSquare, "square", kInput, x * x, 2 * x, "x times x.") \
  X(kTan, "tan", kOutput, tanf(x), 1 + x * x, "The tangent.") \
  X(kTanh, "tanh", kOutput, VectorTanh(x), 1 - x * x, "The hyperbolic tangent.") \
  X(kTrunc, "trunc", kFlat, truncf(x), 0, "Rounds towards 0.") \
  X(kLeaky, nullptr, kInput, x > 0 ? x : a * x, x > 0 ? 1 : a, "") \
  X(kElu, nullptr, kInput, b * (x > 0 ? x : a * expm1f(x)), b * (x > 0 ? 1 : a * expf(x)), "") \
  X(kGelu, nullptr, kInput, x * VectorNormal(x).below, GeluSlope(x), "")
// clang-format on

namespace shoal {

#define SHOAL_ENUMERATOR(enumerator, ...) enumerator,
enum class Unary { SHOAL_UNARY_FUNCTIONS(SHOAL_ENUMERATOR) };
#undef SHOAL_ENUMERATOR

// kFlat is a slope of 0.
enum class SlopeFrom { kInput, kOutput, kNothing, kFlat };

inline constexpr float kRadian = 57.2957795131F;

SHOAL_HOST_DEVICE inline float Sign(float x) { return x > 0 ? 1.0F : (x < 0 ? -1.0F : 0.0F); }

SHOAL_HOST_DEVICE inline float GeluSlope(float x) {
  const NormalValues normal = VectorNormal(x);
  return normal.below + x * normal.density;
}

// By reflection and recurrence up to where the asymptotic series holds.
SHOAL_HOST_DEVICE inline float Digamma(float x) {
  constexpr float kPi = 3.1415926536F;
  float sum = x < 0 ? -kPi / tanf(kPi * (x - floorf(x))) : 0;
  for (x = x < 0 ? 1 - x : x; x < 8; ++x) sum -= 1 / x;
  const float r = 1 / (x * x);
  return sum + logf(x) - 0.5F / x - r * (1.0F / 12 - r * (1.0F / 120 - r / 252));
}

SHOAL_HOST_DEVICE inline float UnaryValue(Unary function, float x, float a, float b) {
  switch (function) {
#define SHOAL_CASE(enumerator, name, from, value, ...) \
  case Unary::enumerator:                              \
    return value;
    SHOAL_UNARY_FUNCTIONS(SHOAL_CASE)  // NOLINT(bugprone-branch-clone)
#undef SHOAL_CASE
  }
  return 0;
}

SHOAL_HOST_DEVICE inline float UnarySlope(Unary function, float x, float a, float b) {
  switch (function) {
#define SHOAL_CASE(enumerator, name, from, value, slope, ...) \
  case Unary::enumerator:                                     \
    return slope;
    SHOAL_UNARY_FUNCTIONS(SHOAL_CASE)  // NOLINT(bugprone-branch-clone)
#undef SHOAL_CASE
  }
  return 0;
}

}  // namespace shoal
