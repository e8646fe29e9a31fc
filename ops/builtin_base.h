#pragma once

#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/ops/operator_property.h>

#include "ops/families.h"
#include "ops/formats.h"
#include "ops/inference.h"
#include "ops/registry.h"
#include "ops/settings.h"

namespace shoal {

// What every built-in operator has beyond the public interface. Derive from BuiltinProperty or
// SimpleProperty.
class BuiltinBase : public OperatorProperty {
 public:
  // Null for a user's operator.
  static const BuiltinBase* Of(const OperatorProperty& op) {
    return dynamic_cast<const BuiltinBase*>(&op);
  }

  void Name(const std::string& type, const char* help) {
    type_ = type;
    help_ = help;
  }

  std::string TypeString() const final { return type_; }
  std::string Help() const final { return help_; }
  Attributes GetParams() const final { return settings_; }
  std::vector<Resource> BackwardResource() const final { return {Resource::kTempSpace}; }

  // By default, all operands are stored as declared.
  virtual void ChooseFormats(FormatChoice& /*choice*/) const {}
  // Factors whose product counts the multiply-adds of Forward's matrix products and convolutions.
  // `output` is the first one's shape.
  virtual Shape MultiplyAdds(const std::vector<TensorSpec>& /*inputs*/,
                             const Shape& /*output*/) const {
    return {0};
  }

 protected:
  Attributes settings_;  // Init keeps them here, once they have passed its checks.

 private:
  std::string type_;
  const char* help_ = "";
};

}  // namespace shoal
