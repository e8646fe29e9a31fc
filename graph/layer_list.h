#pragma once

#include <string>
#include <vector>

#include <shoal/graph/symbol.h>

namespace shoal {

// One operator of a graph, for display.
struct LayerInfo {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;   // Names of variables, or of other layers' outputs.
  std::vector<std::string> outputs;  // As in GetInternals().ListOutputs().
};

// In topological order.
std::vector<LayerInfo> ListLayers(const Symbol& symbol);

}  // namespace shoal
