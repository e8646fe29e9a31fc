#pragma once

#include <map>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "ops/builtin_base.h"

namespace shoal {

using Shapes = std::vector<Shape>;

// The base of operators that lower to a plan: plain data for a kernel that several of them share.
// Their members are their settings.
class SimpleProperty : public BuiltinBase {
 public:
  virtual void Describe(Settings& /*settings*/) {}

  std::vector<SettingInfo> ListSettings() const final;
  void Init(const Attributes& settings) final;

  std::string InputCountSetting() const final { return traits_.input_count_setting; }
  std::vector<std::string> ListArguments() const final { return traits_.arguments; }
  std::vector<std::string> ListOutputs() const final { return traits_.outputs; }
  int NumVisibleOutputs() const final { return NumOutputs() - traits_.hidden_outputs; }

  bool InferShape(OperandShapes& shapes) const final;
  bool InferType(OperandTypes& types) const final;
  void ChooseFormats(FormatChoice& choice) const override;

  std::vector<Resource> ForwardResource() const final;
  BackwardDependency DeclareBackwardDependency() const final { return traits_.needs; }
  std::vector<InplacePair> ForwardInplaceOption() const final;
  std::vector<InplacePair> BackwardInplaceOption() const final;

 protected:
  struct Traits {
    std::vector<std::string> arguments = {"data"};
    std::vector<std::string> outputs = {"output"};
    int hidden_outputs = 0;
    std::string input_count_setting;
    // With no output gradient here, it is a loss, or its gradient is 0.
    BackwardDependency needs = {.output_grads = {0}};
    // Inputs that have the first output's shape.
    std::vector<int> same_shape;
    // All operands have one type, apart from these two.
    std::vector<int> inputs_of_any_type;
    std::map<int, DType> output_types;
    // It treats all elements alike, so it can keep its first input's layout.
    bool any_layout = false;
    bool forward_inplace = false;   // Of the first input and output.
    bool backward_inplace = false;  // Of their gradients.
    bool random = false;
  };

  // After the settings are read: checks them together, and adjusts the traits.
  virtual void Complete() {}
  // Fills in what follows before all inputs are known, such as a weight's shape.
  virtual void InferPartly(OperandShapes& /*shapes*/) const {}
  // From known inputs; checks them too. Outputs that are left out come from elsewhere.
  virtual Shapes OutputShapes(const Shapes& /*inputs*/) const { return {}; }

  void NumberArguments(int64_t count);
  void AddHiddenOutput(const std::string& name, std::optional<DType> type = {});

  template <class Plan>
  static std::unique_ptr<Operator> KernelFor(const Plan& plan, const OperatorSetup& setup) {
    return Registry::Builtin().FindKernel(typeid(Plan), setup.ctx)(&plan, setup);
  }

  Traits traits_;
};

Shapes ShapesOf(const std::vector<TensorSpec>& specs);
// MXNet has no scalars, so without axes it is (1,).
Shape ShapeOrOne(std::vector<int64_t> dims);

// Registers a SimpleProperty that is constructed from `arguments`.
template <class Property, class... Arguments>
void Define(Registry& registry, const std::vector<std::string>& names, const char* help,
            Arguments... arguments) {
  registry.AddFactory(names, [type = names.front(), help, ... given = std::move(arguments)] {
    std::unique_ptr<SimpleProperty> property = std::make_unique<Property>(given...);
    property->Name(type, help);
    return property;
  });
}

}  // namespace shoal
