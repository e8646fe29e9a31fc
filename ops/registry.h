#pragma once

#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <utility>

#include <shoal/ops/operator_property.h>

namespace shoal {

// The built-in operators and their kernels: filled once, and then read by any thread.
class Registry {
 public:
  using KernelFactory = std::unique_ptr<Operator> (*)(const void* params, const OperatorSetup&);

  static const Registry& Builtin();

  // The first name is the operator's own, and the rest are aliases. `initial` holds what tells
  // it from other operators of the same class.
  template <class Property>
  void Add(const std::vector<std::string>& names, const char* help,
           const typename Property::Params& initial = {}) {
    AddFactory(names, [type = names.front(), help, initial] {
      auto property = std::make_unique<Property>();
      property->Name(type, help);
      property->StartFrom(initial);
      return property;
    });
  }

  void AddFactory(const std::vector<std::string>& names, const OperatorProperty::Factory& factory);

  // Kernel is constructed from (const Params&, const OperatorSetup&).
  template <class Params, class Kernel>
  void AddKernel(DeviceType device) {
    kernels_[{typeid(Params), device}] =
        [](const void* params, const OperatorSetup& setup) -> std::unique_ptr<Operator> {
      return std::make_unique<Kernel>(*static_cast<const Params*>(params), setup);
    };
  }

  // For an operator that has several kernels to choose from.
  template <class Params, auto Make>
  void AddKernel(DeviceType device) {
    kernels_[{typeid(Params), device}] = [](const void* params, const OperatorSetup& setup) {
      return Make(*static_cast<const Params*>(params), setup);
    };
  }

  const std::map<std::string, OperatorProperty::Factory>& factories() const { return factories_; }
  // Throws if the device has no such kernel.
  KernelFactory FindKernel(std::type_index params, Context ctx) const;

 private:
  std::map<std::string, OperatorProperty::Factory> factories_;
  std::map<std::pair<std::type_index, DeviceType>, KernelFactory> kernels_;
};

}  // namespace shoal
