#pragma once

#include <string>

#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>

namespace shoal::test {

inline Symbol Dense(const Symbol& x, const std::string& name, int units, Attributes more = {}) {
  more["num_hidden"] = StrCat(units);
  return Symbol::Apply("FullyConnected", name, {x}, more);
}

inline Symbol Tanh(const Symbol& x, const std::string& name, Attributes more = {}) {
  more["act_type"] = "tanh";
  return Symbol::Apply("Activation", name, {x}, more);
}

inline Symbol Classifier() {
  const Symbol hidden =
      Symbol::Apply("BatchNorm", "norm", {Dense(Symbol::Variable("data"), "first", 16)});
  return Symbol::Apply("SoftmaxOutput", "softmax", {Dense(Tanh(hidden, "tanh"), "last", 4)});
}

// For Classifier.
inline BindInputs BatchOf(int64_t rows) {
  return {.shapes = {{"data", {rows, 8}}, {"softmax_label", {rows}}}};
}

}  // namespace shoal::test
