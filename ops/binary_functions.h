#pragma once

#include <cmath>

#include "ops/host_device.h"

namespace shoal {

// Those from kEqual on have a slope of 0.
enum class Binary {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kPower,
  kMaximum,
  kMinimum,
  kHypot,
  kPrelu,
  kEqual,
  kNotEqual,
  kGreater,
  kGreaterEqual,
  kLesser,
  kLesserEqual,
  kLogicalAnd,
  kLogicalOr,
  kLogicalXor,
};

// With the sign of the divisor, as in Python; 0 if that is 0.
SHOAL_HOST_DEVICE inline float Modulo(float x, float y) {
  if (y == 0) return 0;
  const float rest = fmodf(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

// clang-format off
SHOAL_HOST_DEVICE inline float BinaryValue(Binary function, float x, float y) {
  switch (function) {
    case Binary::kAdd: return x + y;
    case Binary::kSub: return x - y;
    case Binary::kMul: return x * y;
    case Binary::kDiv: return x / y;
    case Binary::kMod: return Modulo(x, y);
    case Binary::kPower: return powf(x, y);
    case Binary::kMaximum: return x > y || x != x ? x : y;
    case Binary::kMinimum: return x < y || x != x ? x : y;
    case Binary::kHypot: return hypotf(x, y);
    case Binary::kPrelu: return x > 0 ? x : x * y;
    case Binary::kEqual: return x == y;
    case Binary::kNotEqual: return x != y;
    case Binary::kGreater: return x > y;
    case Binary::kGreaterEqual: return x >= y;
    case Binary::kLesser: return x < y;
    case Binary::kLesserEqual: return x <= y;
    case Binary::kLogicalAnd: return x != 0 && y != 0;
    case Binary::kLogicalOr: return x != 0 || y != 0;
    case Binary::kLogicalXor: return (x != 0) != (y != 0);
  }
  return 0;
}

// By x, or else by y.
SHOAL_HOST_DEVICE inline float BinarySlope(Binary function, bool by_x, float x, float y) {
  switch (function) {
    case Binary::kAdd: return 1;
    case Binary::kSub: return by_x ? 1 : -1;
    case Binary::kMul: return by_x ? y : x;
    case Binary::kDiv: return by_x ? 1 / y : -x / (y * y);
    case Binary::kMod: return by_x ? 1 : -floorf(x / y);
    case Binary::kPower: return by_x ? y * powf(x, y - 1) : powf(x, y) * logf(x);
    case Binary::kMaximum: return (x >= y) == by_x;
    case Binary::kMinimum: return (x <= y) == by_x;
    case Binary::kHypot: return (by_x ? x : y) / hypotf(x, y);
    case Binary::kPrelu: return by_x ? (x > 0 ? 1 : y) : (x > 0 ? 0 : x);
    default: return 0;
  }
}
// clang-format on

}  // namespace shoal
