#include "data/convert.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/half.h"

namespace shoal {
namespace {

using shoal::ValueOf;

// Holds every value of every DType exactly.
using Widest = long double;

struct Bool {
  uint8_t bits;
};

template <class T>
T ValueOf(T element) {
  return element;
}

bool ValueOf(Bool element) { return element.bits != 0; }

template <class Stored>
auto Load(const std::byte* elements, int64_t index) {
  Stored element;
  std::memcpy(&element, elements + index * sizeof(Stored), sizeof(Stored));
  return ValueOf(element);
}

template <class Stored>
Stored Narrow(Widest value, DType dtype) {
  if constexpr (std::is_floating_point_v<Stored>) {
    return static_cast<Stored>(value);
  } else if constexpr (std::is_integral_v<Stored>) {
    const bool fits = value >= std::numeric_limits<Stored>::min() &&
                      value <= std::numeric_limits<Stored>::max() && value == std::trunc(value);
    Require(fits, dtype, " cannot hold the value ", value);
    return static_cast<Stored>(value);
  } else if constexpr (std::is_same_v<Stored, Bool>) {
    return {value != 0};
  } else {
    Fail("cannot convert other types to ", dtype, "; use float32");
  }
}

// Calls `visit` with an element of the type that stores `dtype`.
template <class Visitor>
void VisitStoredType(DType dtype, const Visitor& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBfloat16: return visit(Bfloat16{});
    case DType::kBool: return visit(Bool{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUint8: return visit(uint8_t{});
    case DType::kUint16: return visit(uint16_t{});
    case DType::kUint32: return visit(uint32_t{});
    case DType::kUint64: return visit(uint64_t{});
  }
  // clang-format on
}

void ConvertToFloat(DType from, const std::byte* source, float* target, int64_t count) {
  VisitStoredType(from, [=](auto stored) {
    for (int64_t i = 0; i < count; ++i) {
      target[i] = static_cast<float>(Load<decltype(stored)>(source, i));
    }
  });
}

void ConvertOneByOne(DType from, const std::byte* source, DType to, std::byte* target,
                     int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    Widest value = 0;
    VisitStoredType(from, [&](auto stored) { value = Load<decltype(stored)>(source, i); });
    VisitStoredType(to, [&](auto stored) {
      stored = Narrow<decltype(stored)>(value, to);
      std::memcpy(target + i * sizeof(stored), &stored, sizeof(stored));
    });
  }
}

template <class Integer>
void RequireUnrounded(Integer value, DType to) {
  constexpr int kExactUpTo = 1 << std::numeric_limits<float>::digits;
  if (std::cmp_greater_equal(value, -kExactUpTo) && std::cmp_less_equal(value, kExactUpTo)) return;
  const double kept =
      to == DType::kFloat32 ? static_cast<float>(value) : static_cast<double>(value);
  Require(static_cast<Widest>(kept) == static_cast<Widest>(value), to, " would round the integer ",
          value, "; ids need an integer type, and other numbers can be saved as floats");
}

}  // namespace

void ConvertElements(DType from, const std::byte* source, DType to, std::byte* target,
                     int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * SizeOf(to));
  } else if (to == DType::kFloat32) {
    ConvertToFloat(from, source, reinterpret_cast<float*>(target), count);
  } else {
    ConvertOneByOne(from, source, to, target, count);
  }
}

void ConvertKeepingIntegers(DType from, const std::byte* source, DType to, std::byte* target,
                            int64_t count) {
  if (to == DType::kFloat32 || to == DType::kFloat64) {
    VisitStoredType(from, [&](auto stored) {
      using Stored = decltype(stored);
      if constexpr (std::is_integral_v<Stored> && sizeof(Stored) >= sizeof(float)) {
        for (int64_t i = 0; i < count; ++i) RequireUnrounded(Load<Stored>(source, i), to);
      }
    });
  }
  ConvertElements(from, source, to, target, count);
}

}  // namespace shoal
