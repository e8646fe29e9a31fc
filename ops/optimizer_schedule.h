#pragma once

#include <cstdint>

#include <shoal/engine/shape.h>

#include "ops/settings.h"

namespace shoal {

// The learning rate of each step, as MXNet's lr_scheduler classes give it.
struct Schedule {
  enum class Kind { kConstant, kStep, kPolynomial, kCosine };
  enum class Warmup { kLinear, kConstant };

  double lr = 0.01;
  Kind kind = Kind::kConstant;
  int64_t warmup_steps = 0;
  double warmup_begin_lr = 0;
  Warmup warmup_mode = Warmup::kLinear;
  int64_t total_steps = 0;
  double final_lr = 0;
  Shape lr_steps;
  int64_t lr_period = 0;
  double lr_factor = 0.1;
  double lr_power = 2;

  void Describe(Settings& settings);
  // Throws for settings that do not fit together.
  void Check() const;
  // Steps count from 1.
  double RateAt(int64_t step) const;
};

}  // namespace shoal
