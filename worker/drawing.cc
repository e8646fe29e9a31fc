#include "worker/drawing.h"

#include <fmt/format.h>

#include <cmath>
#include <ostream>

#include <shoal/engine/error.h>

#include "engine/printable.h"
#include "graph/grouping.h"

namespace shoal {
namespace {

// In a label, Graphviz reads escapes and HTML's entities.
std::string Escaped(const std::string& name) {
  std::string text;
  for (const char letter : Printable(name)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter == '&' ? std::string("&amp;") : std::string(1, letter);
  }
  return text;
}

// Steps of the golden ratio keep any number of hues apart.
std::string Colour(size_t number) {
  return fmt::format("{:.3f} 0.3 1", std::fmod(0.58 + 0.618 * static_cast<double>(number), 1));
}

}  // namespace

void DrawGraph(const Symbol& symbol, const ShapeMap& shapes,
               const std::map<std::string, Place>& places, std::ostream& out) {
  const Graph graph(symbol);
  const Grouping groups(graph);
  std::vector<std::vector<size_t>> members(groups.names.size());
  for (size_t op = 0; op < graph.ops.size(); ++op) members[groups.of_op[op]].push_back(op);

  out << "digraph model {\n  node [shape=box, style=filled];\n";
  std::map<Place, size_t> colours;
  for (size_t group = 0; group < members.size(); ++group) {
    const auto place = places.find(groups.names[group]);
    const bool placed = place != places.end();
    const std::string colour =
        placed           ? Colour(colours.try_emplace(place->second, colours.size()).first->second)
        : places.empty() ? Colour(group)
                         : "white";
    out << "  subgraph cluster" << group << " {\n    label=\"" << Escaped(groups.names[group])
        << (placed ? StrCat(" on ", place->second) : "") << "\";\n";
    for (const size_t op : members[group]) {
      out << "    op" << op << " [label=\"" << Escaped(graph.ops[op].name) << "\\n"
          << Escaped(graph.ops[op].type) << "\", fillcolor=\"" << colour << "\"];\n";
    }
    out << "  }\n";
  }
  std::map<int, size_t> producers;
  for (size_t op = 0; op < graph.ops.size(); ++op) {
    for (const int input : graph.ops[op].inputs) {
      if (!producers.contains(input)) continue;
      const auto shape = shapes.find(graph.values[input].name);
      out << "  op" << producers[input] << " -> op" << op
          << (shape != shapes.end() ? StrCat(" [label=\" ", shape->second, "\"]") : "") << ";\n";
    }
    for (const int output : graph.ops[op].outputs) producers[output] = op;
  }
  out << "}\n";
}

}  // namespace shoal
