#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include <shoal/ops/operator.h>

#include "engine/half.h"
#include "ops/host_device.h"

namespace shoal {

// An array whose type is known only at run time, such as indices, which MXNet often keeps as
// floats.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor)
      : memory_(tensor.memory), dtype_(tensor.spec != nullptr ? tensor.spec->dtype : DType{}) {}

  SHOAL_HOST_DEVICE explicit operator bool() const { return memory_ != nullptr; }

  SHOAL_HOST_DEVICE double operator[](int64_t i) const {
    double value = 0;
    Visit([&](const auto* elements) { value = Widen(elements[i]); });
    return value;
  }

  // Truncated; 0 for NaN.
  SHOAL_HOST_DEVICE int64_t Whole(int64_t i) const {
    return dtype_ == DType::kInt64 ? static_cast<const int64_t*>(memory_)[i] : Truncate((*this)[i]);
  }

  SHOAL_HOST_DEVICE void Set(int64_t i, double value) const {
    Visit([&](auto* elements) { Narrow(value, elements[i]); });
  }

 private:
  template <class Use>
  SHOAL_HOST_DEVICE void Visit(const Use& use) const {
    switch (dtype_) {
      // clang-format off
      case DType::kFloat32: return use(static_cast<float*>(memory_));
      case DType::kFloat64: return use(static_cast<double*>(memory_));
      case DType::kFloat16: return use(static_cast<Float16*>(memory_));
      case DType::kBfloat16: return use(static_cast<Bfloat16*>(memory_));
      case DType::kBool: return use(static_cast<bool*>(memory_));
      case DType::kInt8: return use(static_cast<int8_t*>(memory_));
      case DType::kInt16: return use(static_cast<int16_t*>(memory_));
      case DType::kInt32: return use(static_cast<int32_t*>(memory_));
      case DType::kInt64: return use(static_cast<int64_t*>(memory_));
      case DType::kUint8: return use(static_cast<uint8_t*>(memory_));
      case DType::kUint16: return use(static_cast<uint16_t*>(memory_));
      case DType::kUint32: return use(static_cast<uint32_t*>(memory_));
      case DType::kUint64: return use(static_cast<uint64_t*>(memory_));
        // clang-format on
    }
  }

  SHOAL_HOST_DEVICE static int64_t Truncate(double value) {
    if (value >= 0x1p63) return INT64_MAX;
    return value >= -0x1p63 ? static_cast<int64_t>(value) : (value < 0 ? INT64_MIN : 0);
  }

  template <class T>
  SHOAL_HOST_DEVICE static double Widen(T value) {
    return static_cast<double>(value);
  }
  SHOAL_HOST_DEVICE static double Widen(Float16 value) { return ValueOf(value); }
  SHOAL_HOST_DEVICE static double Widen(Bfloat16 value) { return ValueOf(value); }

  template <class Integer>
  SHOAL_HOST_DEVICE static void Narrow(double value, Integer& target) {
    target = static_cast<Integer>(Truncate(value));
  }
  SHOAL_HOST_DEVICE static void Narrow(double value, bool& target) { target = value != 0; }
  SHOAL_HOST_DEVICE static void Narrow(double value, double& target) { target = value; }
  SHOAL_HOST_DEVICE static void Narrow(double value, float& target) {
    target = static_cast<float>(value);
  }
  SHOAL_HOST_DEVICE static void Narrow(double value, Float16& target) {
    const double size = fabs(value);
    int bits = size != size ? 0x7E00 : 0x7C00;
    if (size < 65520) {
      const int exponent = size < 0x1p-14 ? -14 : ilogb(size);
      bits = (exponent + 14) * 1024 + static_cast<int>(rint(ldexp(size, 10 - exponent)));
    }
    target.bits = static_cast<uint16_t>(copysign(1.0, value) < 0 ? bits + 0x8000 : bits);
  }
  SHOAL_HOST_DEVICE static void Narrow(double value, Bfloat16& target) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    const uint32_t rounded = bits + 0x7FFFU + (bits >> 16U & 1U);  // To the nearest even.
    target.bits = static_cast<uint16_t>(value != value ? 0x7FC0U : rounded >> 16U);
  }

  void* memory_;
  DType dtype_;
};

}  // namespace shoal
