#include "ops/registry.h"

#include <glog/logging.h>

#include <mutex>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "ops/families.h"

namespace shoal {
namespace {

// The built-in operators, and those that users add.
struct Catalogue {
  std::mutex mutex;
  std::map<std::string, OperatorProperty::Factory> factories = Registry::Builtin().factories();
};

Catalogue& GetCatalogue() {
  static Catalogue catalogue;
  return catalogue;
}

}  // namespace

const Registry& Registry::Builtin() {
  static const Registry builtin = [] {
    Registry registry;
#define SHOAL_REGISTER_FAMILY(Family) \
  Register##Family(registry);         \
  Register##Family##Cpu(registry);    \
  Register##Family##Gpu(registry);
    SHOAL_OPERATOR_FAMILIES(SHOAL_REGISTER_FAMILY)
#undef SHOAL_REGISTER_FAMILY
    return registry;
  }();
  return builtin;
}

void Registry::AddFactory(const std::vector<std::string>& names,
                          const OperatorProperty::Factory& factory) {
  for (const std::string& name : names) {
    CHECK(factories_.emplace(name, factory).second) << name << " is registered twice";
  }
}

Registry::KernelFactory Registry::FindKernel(std::type_index params, Context ctx) const {
  const auto found = kernels_.find({params, ctx.type});
  Require(found != kernels_.end(), "this build has no kernel for it on ", ctx);
  return found->second;
}

std::unique_ptr<OperatorProperty> OperatorProperty::Create(const std::string& type) {
  Factory factory;
  {
    Catalogue& catalogue = GetCatalogue();
    const std::lock_guard lock(catalogue.mutex);
    const auto found = catalogue.factories.find(type);
    if (found != catalogue.factories.end()) factory = found->second;
  }
  if (!factory) Fail("unknown operator '", type, "'; ", SuggestName(type, ListTypes()));
  return factory();
}

void OperatorProperty::Register(const std::string& type, Factory factory) {
  Require(factory != nullptr, "the operator '", type, "' needs a factory");
  Catalogue& catalogue = GetCatalogue();
  const std::lock_guard lock(catalogue.mutex);
  const bool added = catalogue.factories.emplace(type, std::move(factory)).second;
  Require(added, "an operator named '", type, "' is already registered");
}

std::vector<std::string> OperatorProperty::ListTypes() {
  Catalogue& catalogue = GetCatalogue();
  const std::lock_guard lock(catalogue.mutex);
  std::vector<std::string> types;
  types.reserve(catalogue.factories.size());
  for (const auto& [type, factory] : catalogue.factories) types.push_back(type);
  return types;
}

}  // namespace shoal
