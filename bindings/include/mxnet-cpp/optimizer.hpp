#pragma once

// The built-in optimizers.

#include <typeinfo>

#include "mxnet-cpp/optimizer.h"

namespace mxnet {
namespace cpp {
namespace detail {

// What the built-in optimizers share. Servers know their rules by name.
class BuiltinOptimizer : public Optimizer {
 public:
  std::string GetType() const final { return type_; }

 protected:
  BuiltinOptimizer(const char* type, unsigned begin_num_update, const Settings& defaults = {})
      : Optimizer(begin_num_update), type_(type) {
    params_.insert(defaults.begin(), defaults.end());
  }

  bool Has(const char* name) const { return params_.count(name) > 0; }
  float Get(const char* name) const { return Number(name); }

  // Counts an update, and returns its rate.
  float BeginUpdate(int index) {
    const float lr = GetLR_(index);
    UpdateCount_(index);
    return lr;
  }

  // They start as zeros.
  std::vector<NDArray>& States(int index, const NDArray& weight, size_t count) {
    std::vector<NDArray>& states = states_[index];
    while (states.size() < count) states.push_back(Call("zeros_like", {weight}));
    return states;
  }

  // One update by an operator that takes the weight, the gradient and then its states.
  void Apply(const char* op, size_t state_count, int index, const NDArray& weight,
             const NDArray& grad) {
    Settings settings = params_;
    settings["lr"] = ToText(BeginUpdate(index));
    const std::vector<NDArray>& states = States(index, weight, state_count);
    std::vector<NDArray> inputs = {weight, grad};
    inputs.insert(inputs.end(), states.begin(), states.end());
    Call(op, inputs, settings, {weight});
  }

  NDArray RescaledAndClipped(const NDArray& grad) const {
    const NDArray rescaled = Has("rescale_grad") ? grad * Get("rescale_grad") : grad;
    const float bound = Has("clip_gradient") ? Get("clip_gradient") : -1;
    if (bound < 0) return rescaled;
    return Call("clip", {rescaled}, {{"a_min", ToText(-bound)}, {"a_max", ToText(bound)}});
  }

  static NDArray Sqrt(const NDArray& array) { return Call("sqrt", {array}); }

 private:
  std::string SerializeForServers() const final {
    const LRScheduler* schedule = lrScheduler_.get();
    if (schedule == nullptr) return Serialize();
    if (typeid(*schedule) != typeid(FactorScheduler)) return "";
    return Serialize() + '\n' + static_cast<const FactorScheduler*>(schedule)->Serialize();
  }

  const char* type_;
  std::map<int, std::vector<NDArray>> states_;
};

}  // namespace detail

class SGDOptimizer final : public detail::BuiltinOptimizer {
 public:
  explicit SGDOptimizer(unsigned begin_num_update = 0)
      : BuiltinOptimizer("sgd", begin_num_update) {}

  void Update(int index, NDArray weight, NDArray grad) override {
    if (Has("momentum")) return Apply("sgd_mom_update", 1, index, weight, grad);
    Apply("sgd_update", 0, index, weight, grad);
  }
};

class SignumOptimizer final : public detail::BuiltinOptimizer {
 public:
  explicit SignumOptimizer(unsigned begin_num_update = 0)
      : BuiltinOptimizer("signum", begin_num_update) {}

  void Update(int index, NDArray weight, NDArray grad) override {
    if (Has("momentum")) return Apply("signum_update", 1, index, weight, grad);
    Apply("signsgd_update", 0, index, weight, grad);
  }
};

// Always centered.
class RMSPropOptimizer final : public detail::BuiltinOptimizer {
 public:
  explicit RMSPropOptimizer(unsigned begin_num_update = 0)
      : BuiltinOptimizer("rmsprop", begin_num_update,
                         {{"gamma1", "0.9"}, {"gamma2", "0.9"}, {"epsilon", "1e-08"}}) {}

  void Update(int index, NDArray weight, NDArray grad) override {
    Apply("rmspropalex_update", 3, index, weight, grad);
  }
};

// Without bias correction, as in MXNet's C++ package.
class AdamOptimizer final : public detail::BuiltinOptimizer {
 public:
  explicit AdamOptimizer(unsigned begin_num_update = 0)
      : BuiltinOptimizer("adam", begin_num_update,
                         {{"beta1", "0.9"}, {"beta2", "0.999"}, {"epsilon", "1e-08"}}) {}

  void Update(int index, NDArray weight, NDArray grad) override {
    Apply("adam_update", 2, index, weight, grad);
  }
};

class AdaGradOptimizer final : public detail::BuiltinOptimizer {
 public:
  explicit AdaGradOptimizer(unsigned begin_num_update = 0)
      : BuiltinOptimizer("adagrad", begin_num_update, {{"eps", "1e-07"}}) {}

  void Update(int index, NDArray weight, NDArray grad) override {
    const float lr = BeginUpdate(index);
    const NDArray g = RescaledAndClipped(grad);
    NDArray& sum_of_squares = States(index, weight, 1)[0];
    sum_of_squares += g * g;
    const NDArray direction = g / Sqrt(sum_of_squares + Get("eps"));
    weight -= (direction + weight * Get("wd")) * lr;
  }
};

// It has no use for a rate.
class AdaDeltaOptimizer final : public detail::BuiltinOptimizer {
 public:
  explicit AdaDeltaOptimizer(unsigned begin_num_update = 0)
      : BuiltinOptimizer("adadelta", begin_num_update, {{"rho", "0.9"}, {"epsilon", "1e-05"}}) {}

  void Update(int index, NDArray weight, NDArray grad) override {
    BeginUpdate(index);
    const NDArray g = RescaledAndClipped(grad);
    std::vector<NDArray>& mean_squares = States(index, weight, 2);  // Of gradients, and of steps.
    Average(&mean_squares[0], g * g);
    const float epsilon = Get("epsilon");
    const NDArray step = g * Sqrt((mean_squares[1] + epsilon) / (mean_squares[0] + epsilon));
    Average(&mean_squares[1], step * step);
    weight -= step + weight * Get("wd");
  }

 private:
  void Average(NDArray* mean, const NDArray& value) const {
    *mean = *mean * Get("rho") + value * (1 - Get("rho"));
  }
};

inline std::map<std::string, OptimizerCreator>& OptimizerRegistry::Creators() {
  static std::map<std::string, OptimizerCreator> creators = {
      {"adadelta", [] { return new AdaDeltaOptimizer(); }},
      {"adagrad", [] { return new AdaGradOptimizer(); }},
      {"adam", [] { return new AdamOptimizer(); }},
      {"ccsgd", [] { return new SGDOptimizer(); }},
      {"rmsprop", [] { return new RMSPropOptimizer(); }},
      {"sgd", [] { return new SGDOptimizer(); }},
      {"signum", [] { return new SignumOptimizer(); }}};
  return creators;
}

}  // namespace cpp
}  // namespace mxnet
