#pragma once

#include <iosfwd>

#include <shoal/engine/channel.h>
#include <shoal/graph/symbol.h>

namespace shoal {

// Writes the operators as a Graphviz graph, with a box for each group. Groups on one place have one
// colour; without places, each has its own. `shapes` may be empty.
void DrawGraph(const Symbol& symbol, const ShapeMap& shapes,
               const std::map<std::string, Place>& places, std::ostream& out);

}  // namespace shoal
