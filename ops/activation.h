#pragma once

#include <cmath>

#include "ops/host_device.h"
#include "ops/settings.h"

namespace shoal {

struct ActivationParams {
  enum class Type { kRelu, kSigmoid, kTanh, kSoftRelu, kSoftSign };
  Type act_type = Type::kRelu;

  void Describe(Settings& settings) {
    settings.RequiredChoice("act_type", act_type,
                            {"relu", "sigmoid", "tanh", "softrelu", "softsign"}, "The function.");
  }
};

// Keeps a NaN, so that a diverged run is noticed.
SHOAL_HOST_DEVICE inline float Relu(float x) { return x < 0 ? 0 : x; }

// Each function's slope is given by its result y, so that the input need not be kept.
struct ReluFunction {
  SHOAL_HOST_DEVICE static float Value(float x) { return Relu(x); }
  SHOAL_HOST_DEVICE static float Slope(float y) { return y > 0 ? 1.0F : 0.0F; }
};

struct SigmoidFunction {
  SHOAL_HOST_DEVICE static float Value(float x) { return 1 / (1 + expf(-x)); }
  SHOAL_HOST_DEVICE static float Slope(float y) { return y * (1 - y); }
};

struct TanhFunction {
  SHOAL_HOST_DEVICE static float Value(float x) { return tanhf(x); }
  SHOAL_HOST_DEVICE static float Slope(float y) { return 1 - y * y; }
};

struct SoftReluFunction {
  SHOAL_HOST_DEVICE static float Value(float x) { return x > 20 ? x : log1pf(expf(x)); }
  SHOAL_HOST_DEVICE static float Slope(float y) { return -expm1f(-y); }
};

struct SoftSignFunction {
  SHOAL_HOST_DEVICE static float Value(float x) { return x / (1 + fabsf(x)); }
  SHOAL_HOST_DEVICE static float Slope(float y) { return (1 - fabsf(y)) * (1 - fabsf(y)); }
};

// Calls `use` with the function that `type` names.
template <class Use>
void WithActivation(ActivationParams::Type type, const Use& use) {
  switch (type) {
    case ActivationParams::Type::kRelu:
      return use(ReluFunction{});
    case ActivationParams::Type::kSigmoid:
      return use(SigmoidFunction{});
    case ActivationParams::Type::kTanh:
      return use(TanhFunction{});
    case ActivationParams::Type::kSoftRelu:
      return use(SoftReluFunction{});
    case ActivationParams::Type::kSoftSign:
      return use(SoftSignFunction{});
  }
}

}  // namespace shoal
