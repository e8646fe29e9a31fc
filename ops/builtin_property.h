#pragma once

#include <shoal/engine/error.h>
#include <shoal/ops/operator_property.h>

#include "ops/families.h"
#include "ops/inference.h"
#include "ops/registry.h"
#include "ops/settings.h"

namespace shoal {

// The base of the built-in operators. ParamsType has `void Describe(Settings&)`, and selects the
// kernels.
template <class ParamsType>
class BuiltinProperty : public OperatorProperty {
 public:
  using Params = ParamsType;

  void Name(const std::string& type, const char* help, const Params& initial) {
    type_ = type;
    help_ = help;
    initial_ = initial;
    params_ = initial;
  }

  const Params& params() const { return params_; }
  std::string TypeString() const final { return type_; }
  Attributes GetParams() const final { return settings_; }
  std::string Help() const final { return help_; }
  std::vector<SettingInfo> ListSettings() const final { return Settings::List(initial_); }

  void Init(const Attributes& settings) final {
    Params params = initial_;
    Settings::Read(settings, params);
    Complete(params);
    params_ = params;
    settings_ = settings;
  }

  std::vector<Resource> ForwardResource() const override { return {Resource::kTempSpace}; }
  std::vector<Resource> BackwardResource() const override { return {Resource::kTempSpace}; }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const final {
    return Registry::Builtin().FindKernel(typeid(Params), setup.ctx)(&params_, setup);
  }

 protected:
  // Checks the settings together, and fills in defaults that depend on others.
  virtual void Complete(Params& /*params*/) const {}

 private:
  std::string type_;
  const char* help_ = "";
  Attributes settings_;
  Params initial_;
  Params params_;
};

}  // namespace shoal
