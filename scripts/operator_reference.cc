// Prints docs/operators.md from the registry.
#include <iostream>
#include <map>

#include <shoal/engine/error.h>
#include <shoal/ops/operator_property.h>

namespace shoal {
namespace {

constexpr const char* kIntroduction = R"(# Operators

`build/bin/operator_reference > docs/operators.md` makes this page from the registry.

Every operator runs on the CPU and on GPUs, with the names, settings and meaning of MXNet 1.9.
Settings are text, as in a symbol file: `(3, 3)`, `True`, `None`. Inputs and outputs are listed for
the default settings; others may add some.

- Arithmetic is in float32. Indices, conditions and lengths may be of any type, and `Cast` converts.
- There are no scalars and no empty arrays: a full reduction has the shape `(1,)`.
- `broadcast_` operators match shapes as NumPy does, and the other binary ones need equal shapes.
  `_scalar` operators take their second operand as a setting, and those with `_r` their first.
- `_random_` operators take their parameters as settings, and `_sample_` operators as arrays.
- Rounding, comparing and index-valued operators have a gradient of 0. That of `prod` is
  the product divided by the element, and so NaN where that is 0.
- Three results differ from MXNet 1.9.1's, whose gradients there do not fit its outputs: the gradient
  of `selu` below 0, that of `SoftmaxActivation` on more than two axes in the mode `instance`, and the
  output of a `Deconvolution` with both a stride and a dilation along one axis.
)";

std::string Join(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += StrCat(text.empty() ? "`" : ", `", name, "`");
  return text.empty() ? "none" : text;
}

std::string Cell(const std::string& text) {
  std::string escaped;
  for (const char c : text) escaped += c == '|' ? "\\|" : std::string(1, c);
  return escaped;
}

// Most operators name their operands only after Init, which needs the required settings.
void InitWithAnything(OperatorProperty& property) {
  const std::map<std::string, std::string> examples = {{"a tuple of whole numbers", "(2, 2)"},
                                                       {"a type, such as float32", "float32"},
                                                       {"text", "(0,)"}};
  Attributes settings;
  for (const SettingInfo& setting : property.ListSettings()) {
    if (!setting.required) continue;
    const std::string& type = setting.type;
    settings[setting.name] = examples.contains(type) ? examples.at(type) : "1";
    if (type.starts_with("one of ")) settings[setting.name] = type.substr(7, type.find(',') - 7);
  }
  try {
    property.Init(settings);
  } catch (const Error&) {
    // Its operands are then the usual ones.
  }
}

void Describe(const std::string& type, const std::vector<std::string>& aliases) {
  const std::unique_ptr<OperatorProperty> property = OperatorProperty::Create(type);
  InitWithAnything(*property);
  std::vector<std::string> outputs = property->ListOutputs();
  outputs.resize(property->NumVisibleOutputs());
  std::cout << "\n## `" << type << "`\n\n" << property->Help();
  std::cout << " Inputs: " << Join(property->ListArguments())
            << (property->InputCountSetting().empty() ? "." : " and so on.");
  if (outputs.size() > 1) std::cout << " Outputs: " << Join(outputs) << ".";
  const std::vector<std::string> states = property->ListAuxiliaryStates();
  if (!states.empty()) std::cout << " Auxiliary states: " << Join(states) << ".";
  if (!aliases.empty()) std::cout << " Also named " << Join(aliases) << ".";
  std::cout << "\n";
  const std::vector<SettingInfo> settings = property->ListSettings();
  if (!settings.empty())
    std::cout << "\n| Setting | Type | Default | Meaning |\n|---|---|---|---|\n";
  for (const SettingInfo& setting : settings) {
    std::cout << "| `" << setting.name << "` | " << setting.type << " | "
              << (setting.required ? "required" : setting.default_value) << " | "
              << Cell(setting.help) << " |\n";
  }
}

void PrintReference() {
  std::map<std::string, std::vector<std::string>> aliases;
  for (const std::string& name : OperatorProperty::ListTypes()) {
    if (name.starts_with("_shoal_")) continue;  // The executor's own.
    const std::string type = OperatorProperty::Create(name)->TypeString();
    std::vector<std::string>& others = aliases[type];
    if (name != type) others.push_back(name);
  }
  std::cout << kIntroduction;
  for (const auto& [type, others] : aliases) Describe(type, others);
}

}  // namespace
}  // namespace shoal

int main() {
  try {
    shoal::PrintReference();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
