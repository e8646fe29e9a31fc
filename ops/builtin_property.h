#pragma once

#include <typeinfo>
#include <vector>

#include "ops/builtin_base.h"

namespace shoal {

// The base of operators that have a tuned kernel for each device. ParamsType has
// `void Describe(Settings&)`, and selects the kernels.
template <class ParamsType>
class BuiltinProperty : public BuiltinBase {
 public:
  using Params = ParamsType;

  void StartFrom(const Params& initial) {
    initial_ = initial;
    params_ = initial;
  }

  const Params& params() const { return params_; }
  std::vector<SettingInfo> ListSettings() const final { return Settings::List(initial_); }

  void Init(const Attributes& settings) final {
    Params params = initial_;
    Settings::Read(settings, params);
    Complete(params);
    params_ = params;
    settings_ = settings;
  }

  std::vector<Resource> ForwardResource() const override { return {Resource::kTempSpace}; }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const final {
    return Registry::Builtin().FindKernel(typeid(Params), setup.ctx)(&params_, setup);
  }

 protected:
  // Checks the settings together, and fills in defaults that depend on others.
  virtual void Complete(Params& /*params*/) const {}

 private:
  Params initial_;
  Params params_;
};

}  // namespace shoal
