#pragma once

#include <algorithm>

#include "mxnet-cpp/base.h"

namespace mxnet {
namespace cpp {

class LRScheduler {
 public:
  explicit LRScheduler(float base_lr = 0.01f) : base_lr_(base_lr) {}
  virtual ~LRScheduler() = default;

  void SetLR(float lr) { base_lr_ = lr; }
  // `num_update` is the most updates that any one weight has had, and never falls.
  virtual float GetLR(unsigned num_update) = 0;

 protected:
  float base_lr_;
};

namespace detail {
class BuiltinOptimizer;
}

// Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`.
class FactorScheduler : public LRScheduler {
 public:
  explicit FactorScheduler(int step, float factor = 1, float stop_factor_lr = 1e-8f)
      : period_(step), factor_(factor), lowest_lr_(stop_factor_lr) {
    detail::Require(step > 0, "a FactorScheduler's step is ", step, "; expected at least 1");
  }

  float GetLR(unsigned num_update) override {
    for (; num_update > (changes_ + 1) * period_; ++changes_) {
      base_lr_ = std::max(base_lr_ * factor_, lowest_lr_);
      LG << "Update[" << num_update << "]: the learning rate is now " << base_lr_;
    }
    return base_lr_;
  }

 private:
  friend class detail::BuiltinOptimizer;

  // The same schedule, as settings of the servers' optimizer. Its "lr" replaces the optimizer's.
  std::string Serialize() const {
    return detail::Join("lr=", detail::ToText(base_lr_), "\nlr_schedule=step\nlr_period=", period_,
                        "\nlr_factor=", detail::ToText(factor_),
                        "\nfinal_lr=", detail::ToText(lowest_lr_));
  }

  size_t period_;
  float factor_;
  float lowest_lr_;
  size_t changes_ = 0;
};

}  // namespace cpp
}  // namespace mxnet
