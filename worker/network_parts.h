#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <shoal/graph/symbol.h>

// What the built-in networks for images, text and clicks have in common.
namespace shoal {

// `inputs` are the data, and the weight if it has attributes of its own.
Symbol Dense(const std::string& name, const std::vector<Symbol>& inputs, int64_t units,
             Attributes settings = {});
Symbol Relu(const std::string& name, const Symbol& input);

// The weight of the layer `name`. At first, the variance of that layer's output is gain / 3 times
// that of its input.
Symbol ScaledWeight(const std::string& name, double gain);

// A number that a saved network keeps among the `tags` of its input `variable`.
int64_t ReadTag(const std::string& variable, const Attributes& tags, const std::string& key,
                int64_t least, int64_t most);

}  // namespace shoal
