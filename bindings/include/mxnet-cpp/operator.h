#pragma once

#include <string>
#include <vector>

#include "mxnet-cpp/base.h"
#include "mxnet-cpp/symbol.h"

namespace mxnet {
namespace cpp {

// Collects an operator's settings and inputs, and then makes a symbol or runs it on arrays.
class Operator {
 public:
  explicit Operator(const std::string& operator_name)
      : name_(operator_name), handle_(detail::FindOperator(operator_name)) {}

  template <class T>
  Operator& SetParam(const std::string& name, const T& value) {
    settings_[name] = detail::ToText(value);
    return *this;
  }

  // `position` counts the operator's inputs, and then its settings.
  template <class T>
  Operator& SetParam(int position, const T& value) {
    return SetParam(NameAt(position), value);
  }
  Operator& SetParam(int /*position*/, const Symbol& symbol) { return Add(&symbols_, symbol); }
  Operator& SetParam(int /*position*/, const NDArray& array) { return Add(&arrays_, array); }

  // An empty Symbol leaves the input out.
  Operator& SetInput(const std::string& name, const Symbol& symbol) {
    if (symbol.GetHandle() == nullptr) return *this;
    symbol_names_.push_back(name);
    return Add(&symbols_, symbol);
  }
  // As in MXNet, arrays go to the operator in the order given, whatever their names.
  Operator& SetInput(const std::string& /*name*/, const NDArray& array) {
    return Add(&arrays_, array);
  }

  // Inputs and settings by position.
  template <class... Values>
  Operator& PushInput(const Values&... values) {
    return SetFrom(0, values...);
  }
  template <class... Values>
  Operator& operator()(const Values&... values) {
    return SetFrom(0, values...);
  }
  Operator& operator()(const std::vector<Symbol>& symbols) {
    symbols_.insert(symbols_.end(), symbols.begin(), symbols.end());
    return *this;
  }
  Operator& operator()(const std::vector<NDArray>& arrays) {
    arrays_.insert(arrays_.end(), arrays.begin(), arrays.end());
    return *this;
  }

  Symbol CreateSymbol(const std::string& name = "") const {
    const detail::SettingLists lists(settings_);
    return Symbol(name_, name, detail::PointersTo(symbol_names_), detail::HandlesOf(symbols_),
                  lists.keys, lists.values);
  }

  std::vector<NDArray> Invoke() const { return detail::Invoke(handle_, arrays_, settings_); }
  void Invoke(NDArray& output) const { detail::Invoke(handle_, arrays_, settings_, {output}); }
  // An empty list is filled with new arrays.
  void Invoke(std::vector<NDArray>& outputs) const {
    outputs = detail::Invoke(handle_, arrays_, settings_, outputs);
  }

 private:
  template <class Input>
  Operator& Add(std::vector<Input>* inputs, const Input& input) {
    inputs->push_back(input);
    return *this;
  }

  Operator& SetFrom(int /*position*/) { return *this; }
  template <class First, class... Rest>
  Operator& SetFrom(int position, const First& first, const Rest&... rest) {
    return SetParam(position, first).SetFrom(position + 1, rest...);
  }

  std::string NameAt(int position) const {
    const char *name, *help, *count_setting;
    const char **names, **types, **helps;
    mx_uint count = 0;
    detail::Check(MXSymbolGetAtomicSymbolInfo(handle_, &name, &help, &count, &names, &types, &helps,
                                              &count_setting));
    detail::Require(static_cast<mx_uint>(position) < count, name_, " has ", count,
                    " inputs and settings, and so none at position ", position);
    return names[position];
  }

  std::string name_;
  OpHandle handle_;
  detail::Settings settings_;
  std::vector<std::string> symbol_names_;
  std::vector<Symbol> symbols_;
  std::vector<NDArray> arrays_;
};

}  // namespace cpp
}  // namespace mxnet
