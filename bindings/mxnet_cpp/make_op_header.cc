// Prints mxnet-cpp/op.h: two functions for each operator of the registry, with a name and without.
#include <fmt/format.h>
#include <mxnet/c_api.h>
#include <nnvm/c_api.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "mxnet_signatures.h"

namespace shoal::op_header {
namespace {

constexpr const char* kTop =
    R"(// Generated from Shoal's operators, which docs/operators.md describes.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "dmlc/optional.h"
#include "mxnet-cpp/operator.h"
#include "mxnet-cpp/shape.h"

namespace mxnet {
namespace cpp {
)";
constexpr const char* kBottom = "\n}  // namespace cpp\n}  // namespace mxnet\n";
constexpr const char* kSymbols = "const std::vector<Symbol>&";

struct Parameter {
  bool is_input() const { return type == "Symbol" || type == kSymbols; }
  bool is_enum() const { return type.starts_with('{'); }

  std::string name;
  std::string type;           // In C++, or an enum's values in braces.
  std::string default_value;  // As a setting's text. Empty if there is none.
};

struct Function {
  std::string name;
  std::string help;
  std::string count_setting;  // Such as num_args.
  std::vector<Parameter> parameters;
};

void Check(int status) {
  if (status != 0) throw std::runtime_error(MXGetLastError());
}

bool Matches(const std::string& text, const char* pattern) {
  return std::regex_match(text, std::regex(pattern));
}

std::vector<std::string> Words(const std::string& text) {
  static const std::regex kWord("\\w+");
  return {std::sregex_token_iterator(text.begin(), text.end(), kWord), {}};
}

// Reads a description such as "int, required" or "{'a', 'b'}, optional, default='a'".
Parameter ReadParameter(const std::string& name, const std::string& description) {
  static const std::map<std::string, std::string> kTypes = {
      {"NDArray-or-Symbol", "Symbol"}, {"NDArray-or-Symbol[]", kSymbols},
      {"Shape(tuple)", "Shape"},       {"boolean", "bool"},
      {"float", "mx_float"},           {"int", "int"},
      {"string", "const std::string&"}};
  static const std::regex kForm("(.*?)( or None)?(, required|, optional, default='?(.*?)'?)?");
  std::smatch parts;
  std::regex_match(description, parts, kForm);
  Parameter parameter = {name, parts[1], parts[4]};
  if (parameter.is_enum()) return parameter;
  const auto type = kTypes.find(parameter.type);
  if (type == kTypes.end()) throw std::runtime_error(name + " has the unknown type " + description);
  parameter.type = type->second;
  if (parameter.default_value == "None") {
    parameter.type =
        fmt::format("dmlc::optional<{}>", type->first == "float" ? "double" : type->second);
  }
  return parameter;
}

Function ReadFunction(AtomicSymbolCreator creator) {
  const char *name, *help, *count_setting;
  const char **names, **types, **helps;
  uint32_t count = 0;
  Check(MXSymbolGetAtomicSymbolInfo(creator, &name, &help, &count, &names, &types, &helps,
                                    &count_setting));
  Function function = {name, help, count_setting, {}};
  for (uint32_t i = 0; i < count; ++i)
    function.parameters.push_back(ReadParameter(names[i], types[i]));
  return function;
}

void Reorder(Function& function, const Order& order) {
  std::vector<Parameter> ordered = function.parameters;
  std::erase_if(ordered, [](const Parameter& parameter) { return !parameter.is_input(); });
  for (const std::string& name : Words(order.names)) {
    const auto found = std::ranges::find(function.parameters, name, &Parameter::name);
    if (found == function.parameters.end()) {
      throw std::runtime_error(function.name + " has no setting " + name);
    }
    ordered.push_back(*found);
  }
  function.parameters = ordered;
}

void ReplaceInputs(Function& function, const Inputs& inputs) {
  std::erase_if(function.parameters, std::mem_fn(&Parameter::is_input));
  auto place = function.parameters.begin();
  for (const std::string& name : Words(inputs.names)) {
    place = function.parameters.insert(place, {name, inputs.is_list ? kSymbols : "Symbol", ""}) + 1;
  }
}

void FollowMxnet(Function& function) {
  for (const Retyping& retyping : kRetypings) {
    if (!Matches(function.name, retyping.operators)) continue;
    for (Parameter& parameter : function.parameters) {
      if (!Matches(parameter.name, retyping.name)) continue;
      parameter.type = retyping.type;
      if (retyping.default_value != kSameDefault) parameter.default_value = retyping.default_value;
    }
  }
  for (const Order& order : kOrders) {
    if (Matches(function.name, order.operators)) Reorder(function, order);
  }
  for (const Inputs& inputs : kInputs) {
    if (Matches(function.name, inputs.operators)) ReplaceInputs(function, inputs);
  }
  std::ranges::stable_partition(function.parameters, [](const Parameter& parameter) {
    return parameter.default_value.empty();
  });
}

std::string Capitalized(std::string word) {
  word[0] = static_cast<char>(std::toupper(word[0]));
  return word;
}

// An enum is named for its operator and setting: ActivationActType.
std::string TypeOf(const Function& function, const Parameter& parameter) {
  if (!parameter.is_enum()) return parameter.type;
  std::string type = Capitalized(function.name);
  std::istringstream words(parameter.name);
  for (std::string word; std::getline(words, word, '_');) type += Capitalized(word);
  return type;
}

std::string DefaultOf(const Function& function, const Parameter& parameter) {
  const std::string& text = parameter.default_value;
  if (parameter.is_enum()) return TypeOf(function, parameter) + "::k" + Capitalized(text);
  if (text == "None") return parameter.type + "()";
  if (parameter.type == "Shape") return "Shape" + text;
  if (parameter.type == "const std::string&") return '"' + text + '"';
  if (parameter.type == "mx_float" && text.find_first_of(".e") != std::string::npos)
    return text + 'f';
  return text;
}

void PrintEnum(const Function& function, const Parameter& parameter) {
  std::vector<std::string> values = Words(parameter.type);
  // Their numbers are then MXNet's.
  std::ranges::sort(values, {},
                    [](const std::string& value) { return value == "None" ? "" : value; });
  std::vector<std::string> constants(values.size());
  std::ranges::transform(values, constants.begin(), Capitalized);
  fmt::print(R"(
enum class {0} {{ k{1} }};
inline std::ostream& operator<<(std::ostream& out, {0} value) {{
  static const char* const kNames[] = {{"{2}"}};
  return out << kNames[static_cast<int>(value)];
}}
)",
             TypeOf(function, parameter), fmt::join(constants, ", k"), fmt::join(values, "\", \""));
}

// The call on an Operator that passes the parameter on.
std::string Passing(const Function& function, const Parameter& parameter) {
  const std::string& name = parameter.name;
  if (!parameter.is_input()) return fmt::format(R"(.SetParam("{0}", {0}))", name);
  if (parameter.type == kSymbols) {
    if (function.count_setting.empty()) return "(" + name + ")";
    // A parameter that gives the count comes later, and wins.
    return fmt::format(R"(({0}).SetParam("{1}", {0}.size()))", name, function.count_setting);
  }
  for (const OptionalInput& input : kOptionalInputs) {
    if (name != input.name || !Matches(function.name, input.operators)) continue;
    return fmt::format(R"(.SetInput("{0}", {1} ? {0} : Symbol()))", name, input.condition);
  }
  return fmt::format(R"(.SetInput("{0}", {0}))", name);
}

void PrintFunction(const Function& function) {
  std::vector<std::string> declarations = {"const std::string& symbol_name"};
  std::vector<std::string> arguments = {"std::string()"};
  std::string calls;
  for (const Parameter& parameter : function.parameters) {
    if (parameter.is_enum()) PrintEnum(function, parameter);
    declarations.push_back(TypeOf(function, parameter) + " " + parameter.name);
    if (!parameter.default_value.empty())
      declarations.back() += " = " + DefaultOf(function, parameter);
    arguments.push_back(parameter.name);
    calls += "\n      " + Passing(function, parameter);
  }
  fmt::print(R"(
// {1}
inline Symbol {0}(
    {2}) {{
  return Operator("{0}"){3}
      .CreateSymbol(symbol_name);
}}
inline Symbol {0}(
    {4}) {{
  return ::mxnet::cpp::{0}({5});
}}
)",
             function.name, function.help, fmt::join(declarations, ",\n    "), calls,
             fmt::join(declarations.begin() + 1, declarations.end(), ",\n    "),
             fmt::join(arguments, ", "));
}

std::vector<Function> ListFunctions() {
  uint32_t count = 0;
  AtomicSymbolCreator* creators = nullptr;
  Check(MXSymbolListAtomicSymbolCreators(&count, &creators));
  std::vector<Function> functions(count);
  std::transform(creators, creators + count, functions.begin(), ReadFunction);
  std::erase_if(functions, [](const Function& function) { return function.name.starts_with('_'); });
  for (const char* alias : kAliasesWithFunctions) {
    OpHandle handle = nullptr;
    Check(NNGetOpHandle(alias, &handle));
    functions.push_back(ReadFunction(handle));
    functions.back().name = alias;
  }
  return functions;
}

void PrintHeader() {
  fmt::print("{}", kTop);
  for (Function& function : ListFunctions()) {
    FollowMxnet(function);
    PrintFunction(function);
  }
  fmt::print("{}", kBottom);
}

}  // namespace
}  // namespace shoal::op_header

int main() {
  try {
    shoal::op_header::PrintHeader();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
