#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace shoal {

// The values are MXNet's, and appear in .params and symbol files.
enum class DType {
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kUint8 = 3,
  kInt32 = 4,
  kInt8 = 5,
  kInt64 = 6,
  kBool = 7,
  kInt16 = 8,
  kUint16 = 9,
  kUint32 = 10,
  kUint64 = 11,
  kBfloat16 = 12,
};

int64_t SizeOf(DType dtype);
// NumPy's name, such as "float32".
std::string_view NameOf(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

template <class T>
constexpr DType DTypeOf() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return DType::kBool;
  } else {
    static_assert(std::is_integral_v<Plain>, "no DType holds this type");
    constexpr bool kSigned = std::is_signed_v<Plain>;
    if (sizeof(Plain) == 1) return kSigned ? DType::kInt8 : DType::kUint8;
    if (sizeof(Plain) == 2) return kSigned ? DType::kInt16 : DType::kUint16;
    if (sizeof(Plain) == 4) return kSigned ? DType::kInt32 : DType::kUint32;
    return kSigned ? DType::kInt64 : DType::kUint64;
  }
}

}  // namespace shoal
