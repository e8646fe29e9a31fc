#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace shoal {

// The group of every operator and variable of a graph; see ListGroups.
struct Grouping {
  explicit Grouping(const Graph& graph);

  std::vector<std::string> names;  // Front first.
  std::vector<int> of_op;
  std::vector<int> of_value;  // An operator's outputs are in its group.
};

}  // namespace shoal
