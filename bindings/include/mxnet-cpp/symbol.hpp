#pragma once

#include <algorithm>
#include <atomic>

#include "mxnet-cpp/symbol.h"

namespace mxnet {
namespace cpp {

namespace detail {

// Variables are told apart by name, so each needs one.
inline std::string NewVariableName() {
  static std::atomic<unsigned> count(0);
  return Join("variable", count++);
}

inline bool TakesLabel(const std::string& op) {
  return op == "SoftmaxOutput" || op == "Softmax" || op.find("RegressionOutput") != op.npos;
}

}  // namespace detail

inline Symbol::Symbol(const char* name) {
  const bool unnamed = name != nullptr && *name == '\0';
  handle_.reset(detail::Ask<SymbolHandle>(MXSymbolCreateVariable,
                                          unnamed ? detail::NewVariableName().c_str() : name),
                MXSymbolFree);
}

inline Symbol::Symbol(const std::string& operator_name, const std::string& name,
                      std::vector<const char*> input_keys, std::vector<SymbolHandle> input_values,
                      std::vector<const char*> config_keys,
                      std::vector<const char*> config_values) {
  detail::Require(input_keys.empty() || input_keys.size() == input_values.size(), operator_name,
                  ": give all inputs by name, or all by position");
  detail::Require(config_keys.size() == config_values.size(), operator_name, ": got ",
                  config_keys.size(), " names of settings but ", config_values.size(), " values");
  detail::Require(std::count(input_values.begin(), input_values.end(), nullptr) == 0, operator_name,
                  ": an input is an empty Symbol");
  // Programs feed the label of a loss without a name as "label", which is what MXNet calls it.
  Symbol label;
  if (name.empty() && input_values.size() == 1 && detail::TakesLabel(operator_name)) {
    label = Variable("label");
    input_values.push_back(label.GetHandle());
    if (!input_keys.empty()) input_keys.push_back("label");
  }
  handle_.reset(
      detail::Ask<SymbolHandle>(MXSymbolCreateAtomicSymbol, detail::FindOperator(operator_name),
                                config_keys.size(), config_keys.data(), config_values.data()),
      MXSymbolFree);
  detail::Check(
      MXSymbolCompose(GetHandle(), name.empty() ? nullptr : name.c_str(), input_values.size(),
                      input_keys.empty() ? nullptr : input_keys.data(), input_values.data()));
}

inline Symbol Symbol::With(const char* op, const Symbol& other) const {
  return Symbol(op, "", {}, {GetHandle(), other.GetHandle()}, {}, {});
}

inline Symbol Symbol::With(const char* op, mx_float scalar) const {
  return Symbol(op, "", {}, {GetHandle()}, {"scalar"}, {detail::ToText(scalar).c_str()});
}

inline Symbol Symbol::Group(const std::vector<Symbol>& symbols) {
  std::vector<SymbolHandle> handles = detail::HandlesOf(symbols);
  return Symbol(detail::Ask<SymbolHandle>(MXSymbolCreateGroup, handles.size(), handles.data()));
}

inline Symbol Symbol::Load(const std::string& file_name) {
  return Symbol(detail::Ask<SymbolHandle>(MXSymbolCreateFromFile, file_name.c_str()));
}

inline Symbol Symbol::LoadJSON(const std::string& json_str) {
  return Symbol(detail::Ask<SymbolHandle>(MXSymbolCreateFromJSON, json_str.c_str()));
}

inline void Symbol::Save(const std::string& file_name) const {
  detail::Check(MXSymbolSaveToFile(GetHandle(), file_name.c_str()));
}

inline std::string Symbol::ToJSON() const {
  return detail::Ask<const char*>(MXSymbolSaveToJSON, GetHandle());
}

inline Symbol Symbol::Copy() const {
  return Symbol(detail::Ask<SymbolHandle>(MXSymbolCopy, GetHandle()));
}

inline Symbol Symbol::operator[](int index) const {
  return Symbol(detail::Ask<SymbolHandle>(MXSymbolGetOutput, GetHandle(), index));
}

inline Symbol Symbol::operator[](const std::string& index) const {
  const std::vector<std::string> names = ListOutputs();
  const auto found = std::find(names.begin(), names.end(), index);
  detail::Require(found != names.end(), "the symbol has no output named '", index,
                  "'; ListOutputs gives their names");
  return (*this)[static_cast<int>(found - names.begin())];
}

inline Symbol Symbol::GetInternals() const {
  return Symbol(detail::Ask<SymbolHandle>(MXSymbolGetInternals, GetHandle()));
}

inline Symbol Symbol::GetBackendSymbol(const std::string& backend_name) const {
  return Symbol(detail::Ask<SymbolHandle>(MXGenBackendSubgraph, GetHandle(), backend_name.c_str()));
}

inline std::string Symbol::GetName() const {
  const char* name = nullptr;
  int has_name = 0;
  detail::Check(MXSymbolGetName(GetHandle(), &name, &has_name));
  detail::Require(has_name != 0, "a group of symbols has no name");
  return name;
}

inline mx_uint Symbol::GetNumOutputs() const {
  return detail::Ask<mx_uint>(MXSymbolGetNumOutputs, GetHandle());
}

inline std::vector<std::string> Symbol::List(Lister lister) const {
  mx_uint count = 0;
  const char** names = nullptr;
  detail::Check(lister(GetHandle(), &count, &names));
  return std::vector<std::string>(names, names + count);
}

inline std::vector<std::string> Symbol::ListInputs() const {
  return List([](SymbolHandle symbol, mx_uint* count, const char*** names) {
    return NNSymbolListInputNames(symbol, /*option=*/0, count, names);
  });
}

inline std::map<std::string, std::string> Symbol::ListAttributes() const {
  mx_uint count = 0;
  const char** pairs = nullptr;
  detail::Check(MXSymbolListAttrShallow(GetHandle(), &count, &pairs));
  std::map<std::string, std::string> attributes;
  for (size_t i = 0; i < count; ++i) attributes[pairs[2 * i]] = pairs[2 * i + 1];
  return attributes;
}

inline void Symbol::SetAttribute(const std::string& key, const std::string& value) {
  detail::Check(MXSymbolSetAttr(GetHandle(), key.c_str(), value.c_str()));
}

inline void Symbol::SetAttributes(const std::map<std::string, std::string>& attrs) {
  for (const auto& attribute : attrs) SetAttribute(attribute.first, attribute.second);
}

namespace detail {

// Shapes as the C API returns them.
struct ShapeList {
  void AppendTo(std::vector<std::vector<mx_uint>>* shapes) const {
    for (mx_uint i = 0; i < count; ++i) shapes->emplace_back(extents[i], extents[i] + ndims[i]);
  }

  mx_uint count = 0;
  const int* ndims = nullptr;
  const int** extents = nullptr;
};

}  // namespace detail

inline void Symbol::InferShape(const std::map<std::string, std::vector<mx_uint>>& arg_shapes,
                               std::vector<std::vector<mx_uint>>* in_shape,
                               std::vector<std::vector<mx_uint>>* aux_shape,
                               std::vector<std::vector<mx_uint>>* out_shape) const {
  std::vector<const char*> names;
  std::vector<mx_uint> starts = {0};
  std::vector<int> extents;
  for (const auto& given : arg_shapes) {
    names.push_back(given.first.c_str());
    extents.insert(extents.end(), given.second.begin(), given.second.end());
    starts.push_back(static_cast<mx_uint>(extents.size()));
  }
  detail::ShapeList in, out, aux;
  int complete = 0;
  detail::Check(MXSymbolInferShapeEx(GetHandle(), names.size(), names.data(), starts.data(),
                                     extents.data(), &in.count, &in.ndims, &in.extents, &out.count,
                                     &out.ndims, &out.extents, &aux.count, &aux.ndims, &aux.extents,
                                     &complete));
  if (complete == 0) return;
  in.AppendTo(in_shape);
  aux.AppendTo(aux_shape);
  out.AppendTo(out_shape);
}

}  // namespace cpp
}  // namespace mxnet

// Defines the members that make arrays and executors.
#include "mxnet-cpp/executor.h"
