#include "worker/network_parts.h"

#include <shoal/engine/error.h>

#include "engine/text.h"

namespace shoal {

Symbol Dense(const std::string& name, const std::vector<Symbol>& inputs, int64_t units,
             Attributes settings) {
  settings["num_hidden"] = StrCat(units);
  return Symbol::Apply("FullyConnected", name, inputs, settings);
}

Symbol Relu(const std::string& name, const Symbol& input) {
  return Symbol::Apply("Activation", name, {input}, {{"act_type", "relu"}});
}

Symbol ScaledWeight(const std::string& name, double gain) {
  return Symbol::Variable(
      name + "_weight",
      {{"__init__", StrCat(R"(["xavier", {"factor_type": "in", "magnitude": )", gain, "}]")}});
}

int64_t ReadTag(const std::string& variable, const Attributes& tags, const std::string& key,
                int64_t least, int64_t most) {
  const std::string text = tags.contains(key) ? tags.at(key) : "";
  const int64_t value = ParseNumber<int64_t>(text).value_or(least - 1);
  Require(least <= value && value <= most, "the network's '", variable, "' has ", key, " '", text,
          "'; expected ", least, " to ", most);
  return value;
}

}  // namespace shoal
