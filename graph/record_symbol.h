#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include <shoal/graph/symbol.h>

#include "graph/record.h"

namespace shoal {

// Hands out names, each once.
class UniqueNames {
 public:
  // `wanted` if it is free, and otherwise that with a number.
  std::string Take(const std::string& wanted);

 private:
  std::unordered_map<std::string, int64_t> uses_;
};

// The variable in which a leaf lies.
struct LeafVariable {
  Symbol symbol;
  Shape shape;
  int64_t offset = 0;  // Of the leaf, in elements.
};

// Where a leaf is first used: as `input` of the node `node`, or with no node as an output.
struct LeafUse {
  std::string node;
  std::string input;
};

using LeafNamer = std::function<LeafVariable(const Record& leaf, const LeafUse& use)>;

// Calls become nodes, and views become slice_axis and Reshape nodes.
Symbol SymbolOfRecords(const std::vector<RecordEdge>& outputs, const LeafNamer& name_leaf);

}  // namespace shoal
