#include "ops/optimizer_schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

void RequireFromZero(const char* name, double value) {
  Require(std::isfinite(value) && value >= 0, name, " is ", value,
          "; expected a finite number from 0 up");
}

void CheckSteps(const Schedule& schedule) {
  Require((schedule.lr_steps.ndim() > 0) != (schedule.lr_period > 0),
          "lr_schedule step needs either lr_steps or lr_period, but they are ", schedule.lr_steps,
          " and ", schedule.lr_period);
  int64_t previous = 0;
  for (const int64_t step : schedule.lr_steps.dims()) {
    Require(step > previous, "lr_steps is ", schedule.lr_steps,
            "; expected rising steps from 1 up");
    previous = step;
  }
  Require(schedule.lr_factor >= 0 && schedule.lr_factor <= 1, "lr_factor is ", schedule.lr_factor,
          "; expected 0 to 1");
}

double StepRate(const Schedule& schedule, int64_t step) {
  const std::vector<int64_t>& steps = schedule.lr_steps.dims();
  const int64_t drops = steps.empty() ? (step - 1) / schedule.lr_period
                                      : std::ranges::lower_bound(steps, step) - steps.begin();
  if (drops == 0) return schedule.lr;
  return std::max(schedule.final_lr, schedule.lr * std::pow(schedule.lr_factor, drops));
}

}  // namespace

void Schedule::Describe(Settings& settings) {
  settings.Optional("lr", lr, "The learning rate, after the warm-up and before any decay.");
  settings.Choice("lr_schedule", kind, {"constant", "step", "polynomial", "cosine"},
                  "How the rate decays.");
  settings.Optional("warmup_steps", warmup_steps, "The step at which the rate reaches lr.");
  settings.Optional("warmup_begin_lr", warmup_begin_lr, "Where the warm-up starts.");
  settings.Choice("warmup_mode", warmup_mode, {"linear", "constant"},
                  "Whether the rate rises during the warm-up.");
  settings.Optional("total_steps", total_steps,
                    "The step at which polynomial and cosine reach final_lr.");
  settings.Optional("final_lr", final_lr, "Where the decay ends.");
  settings.Optional("lr_steps", lr_steps, "The steps after which the step schedule drops.");
  settings.Optional("lr_period", lr_period, "In place of lr_steps, the steps between drops.");
  settings.Optional("lr_factor", lr_factor, "Multiplies the rate at each drop.");
  settings.Optional("lr_power", lr_power, "The polynomial's degree.");
}

void Schedule::Check() const {
  RequireFromZero("lr", lr);
  RequireFromZero("warmup_steps", static_cast<double>(warmup_steps));
  RequireFromZero("warmup_begin_lr", warmup_begin_lr);
  RequireFromZero("final_lr", final_lr);
  RequireFromZero("lr_period", static_cast<double>(lr_period));
  RequireFromZero("lr_power", lr_power);
  Require(warmup_begin_lr <= lr, "warmup_begin_lr is ", warmup_begin_lr,
          "; expected at most lr, which is ", lr);
  if (kind == Kind::kStep) {
    CheckSteps(*this);
  } else if (kind != Kind::kConstant) {
    Require(total_steps > 0, "total_steps is ", total_steps,
            "; a polynomial or cosine lr_schedule needs 1 or more");
  }
}

double Schedule::RateAt(int64_t step) const {
  if (step < warmup_steps) {
    if (warmup_mode == Warmup::kConstant) return warmup_begin_lr;
    return std::lerp(warmup_begin_lr, lr, static_cast<double>(step) / warmup_steps);
  }
  if (kind == Kind::kConstant) return lr;
  if (kind == Kind::kStep) return StepRate(*this, step);
  const double progress =
      step >= total_steps ? 1
                          : static_cast<double>(step - warmup_steps) / (total_steps - warmup_steps);
  const double share = kind == Kind::kCosine ? (1 + std::cos(std::numbers::pi * progress)) / 2
                                             : std::pow(1 - progress, lr_power);
  return std::lerp(final_lr, lr, share);
}

}  // namespace shoal
