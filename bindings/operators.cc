#include "bindings/operators.h"

#include <nnvm/c_api.h>

#include <algorithm>
#include <map>
#include <optional>

#include <shoal/ops/operator_property.h>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/returned.h"
#include "engine/text.h"

namespace shoal::capi {
namespace {

using Names = std::vector<std::string>;

// Nothing if the operator refuses the settings.
std::optional<Names> InputsWith(const std::string& type, const Attributes& settings) {
  const std::unique_ptr<OperatorProperty> property = OperatorProperty::Create(type);
  try {
    property->Init(settings);
  } catch (const Error&) {
    return std::nullopt;
  }
  Names inputs = property->ListArguments();
  for (std::string& aux : property->ListAuxiliaryStates()) inputs.push_back(std::move(aux));
  return inputs;
}

// Every value of a flag or a choice, and one of any other setting.
Names ValuesOf(const SettingInfo& setting) {
  if (setting.type == "true or false") return {"false", "true"};
  if (setting.type == "a tuple of whole numbers") return {"(2, 2)"};
  if (setting.type == "a type, such as float32") return {"float32"};
  if (setting.type == "text") return {"(0,)"};
  const Names choices = ChoicesOf(setting);
  return choices.empty() ? Names{"1"} : choices;
}

// Inputs depend on settings, such as no_bias, so this keeps each value that gives more of them.
Names ListAllInputs(const OperatorProperty& property, const std::vector<SettingInfo>& settings) {
  Attributes chosen;
  for (const SettingInfo& setting : settings) {
    if (setting.required) chosen[setting.name] = ValuesOf(setting).front();
  }
  Names most = InputsWith(property.TypeString(), chosen).value_or(property.ListArguments());
  for (const SettingInfo& setting : settings) {
    const Names values = ValuesOf(setting);
    if (values.size() == 1) continue;
    for (const std::string& value : values) {
      Attributes tried = chosen;
      tried[setting.name] = value;
      Names inputs = InputsWith(property.TypeString(), tried).value_or(Names());
      if (inputs.size() <= most.size()) continue;
      most = std::move(inputs);
      chosen = std::move(tried);
    }
  }
  return most;
}

Description Describe(const OperatorProperty& property) {
  std::vector<SettingInfo> settings = property.ListSettings();
  // mxnet-cpp gives this operator its one setting by place.
  if (property.TypeString() == "_set_value") {
    std::ranges::stable_partition(settings,
                                  [](const SettingInfo& one) { return one.name == "src"; });
  }
  std::vector<SettingInfo> inputs;
  if (!property.InputCountSetting().empty()) {
    inputs.push_back({.name = "data", .type = "NDArray-or-Symbol[]"});
  } else {
    for (std::string& name : ListAllInputs(property, settings)) {
      inputs.push_back({.name = std::move(name), .type = "NDArray-or-Symbol"});
    }
  }
  return {property.TypeString(), property.Help(), settings, std::move(inputs)};
}

// One name of an operator.
struct Creator {
  static constexpr const char* kHandleName = "AtomicSymbolCreator";

  std::string name;
  std::string count_setting;
  Description description;
};

struct Catalogue {
  // Never destroyed: callers keep its handles and its text.
  static Catalogue& Get() {
    static auto* const catalogue = new Catalogue;
    return *catalogue;
  }

  Catalogue() {
    for (const std::string& name : names) {
      const std::unique_ptr<OperatorProperty> property = OperatorProperty::Create(name);
      by_name[name] = NewHandle(Creator{name, property->InputCountSetting(), Describe(*property)});
      if (name == property->TypeString()) creators.push_back(by_name[name]);
    }
  }

  Names names = OperatorProperty::ListTypes();
  TextList listed_names{names};
  std::map<std::string, void*> by_name;
  std::vector<void*> creators;
};

}  // namespace

const std::string& ReadOperator(void* creator) { return Unwrap<Creator>(creator, "creator").name; }

extern "C" {

int NNListAllOpNames(nn_uint* out_size, const char*** out_array) {
  return Guard([&] {
    Deref(out_size, "out_size") = Catalogue::Get().listed_names.size();
    Deref(out_array, "out_array") = Catalogue::Get().listed_names.data();
  });
}

int NNGetOpHandle(const char* op_name, OpHandle* op_out) {
  return Guard([&] {
    const Catalogue& catalogue = Catalogue::Get();
    const auto found = catalogue.by_name.find(ReadText(op_name, "op_name"));
    if (found == catalogue.by_name.end()) {
      Fail("unknown operator '", op_name, "'; ", SuggestName(op_name, catalogue.names));
    }
    Deref(op_out, "op_out") = found->second;
  });
}

int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array) {
  return Guard([&] {
    Deref(out_size, "out_size") = Catalogue::Get().creators.size();
    Deref(out_array, "out_array") = Catalogue::Get().creators.data();
  });
}

int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                const char** description, uint32_t* num_args,
                                const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type) {
  return Guard([&] {
    const Creator& op = Unwrap<Creator>(creator, "creator");
    op.description.Return(name, description, num_args, arg_names, arg_type_infos, arg_descriptions);
    Deref(key_var_num_args, "key_var_num_args") = op.count_setting.c_str();
    if (return_type != nullptr) *return_type = "";
  });
}

}  // extern "C"

}  // namespace shoal::capi
