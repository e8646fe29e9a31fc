#include <algorithm>
#include <utility>

#include <shoal/graph/symbol.h>

#include "engine/text.h"
#include "graph/graph.h"
#include "graph/node.h"
#include "graph/passes.h"

namespace shoal {
namespace {

template <class T>
Inferred<T> Collect(const Graph& graph, T TensorSpec::*field) {
  const auto of = [&](const std::vector<int>& values) {
    std::vector<T> facts;
    facts.reserve(values.size());
    for (const int value : values) facts.push_back(graph.values[value].spec.*field);
    return facts;
  };
  return {of(graph.arguments), of(graph.outputs), of(graph.aux_states)};
}

}  // namespace

struct Symbol::Outputs {
  std::vector<NodeEntry> entries;
};

struct SymbolAccess {
  static const std::vector<NodeEntry>& Entries(const Symbol& symbol) {
    static const auto* const none = new std::vector<NodeEntry>;
    return symbol.outputs_ != nullptr ? symbol.outputs_->entries : *none;
  }

  static Symbol Make(std::vector<NodeEntry> entries) {
    Symbol symbol;
    symbol.outputs_ = std::make_shared<Symbol::Outputs>(Symbol::Outputs{std::move(entries)});
    return symbol;
  }
};

const std::vector<NodeEntry>& EntriesOf(const Symbol& symbol) {
  return SymbolAccess::Entries(symbol);
}

Symbol SymbolFrom(std::vector<NodeEntry> entries) { return SymbolAccess::Make(std::move(entries)); }

Symbol OutputAt(const Symbol& symbol, size_t index) {
  return SymbolFrom({EntriesOf(symbol).at(index)});
}

Symbol Symbol::Variable(const std::string& name, const Attributes& attributes) {
  return SymbolFrom({{MakeVariable(name, attributes)}});
}

Symbol Symbol::Apply(const std::string& op, const std::string& name,
                     const std::vector<Symbol>& inputs, const Attributes& attributes) {
  std::vector<NodeEntry> entries;
  for (const Symbol& input : inputs) {
    const std::vector<NodeEntry>& given = EntriesOf(input);
    Require(given.size() == 1, op, " '", name, "': input ", entries.size(), " has ", given.size(),
            " outputs; pick one with GetOutput");
    entries.push_back(given[0]);
  }
  const std::shared_ptr<const Node> node = MakeOperator(op, name, std::move(entries), attributes);
  std::vector<NodeEntry> outputs(node->op->NumVisibleOutputs());
  for (int index = 0; index < std::ssize(outputs); ++index) outputs[index] = {node, index};
  return SymbolFrom(std::move(outputs));
}

Symbol Symbol::Group(const std::vector<Symbol>& symbols) {
  std::vector<NodeEntry> entries;
  for (const Symbol& symbol : symbols) {
    entries.insert(entries.end(), EntriesOf(symbol).begin(), EntriesOf(symbol).end());
  }
  return SymbolFrom(std::move(entries));
}

std::vector<std::string> Symbol::ListArguments() const {
  const Graph graph(*this);
  return graph.NamesOf(graph.arguments);
}

std::vector<std::string> Symbol::ListAuxiliaryStates() const {
  const Graph graph(*this);
  return graph.NamesOf(graph.aux_states);
}

std::vector<std::string> Symbol::ListOutputs() const {
  std::vector<std::string> names;
  names.reserve(EntriesOf(*this).size());
  for (const NodeEntry& entry : EntriesOf(*this))
    names.push_back(entry.node->OutputName(entry.index));
  return names;
}

std::map<std::string, Attributes> Symbol::ListVariableAttributes() const {
  std::map<std::string, Attributes> attributes;
  for (const Graph::Value& value : Graph(*this).values) {
    if (!value.tags.empty()) attributes[value.name] = value.tags;
  }
  return attributes;
}

Symbol Symbol::GetInternals() const {
  std::vector<NodeEntry> internals;
  for (const std::shared_ptr<const Node>& node : SortNodes(*this)) {
    const int visible = node->is_variable() ? 1 : node->op->NumVisibleOutputs();
    for (int index = 0; index < visible; ++index) internals.push_back({node, index});
  }
  return SymbolFrom(std::move(internals));
}

Symbol Symbol::GetOutput(const std::string& name) const {
  const std::vector<std::string> names = ListOutputs();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    Fail("the symbol has no output '", name, "'; ", SuggestName(name, names));
  return OutputAt(*this, found - names.begin());
}

Inferred<Shape> Symbol::InferShape(const ShapeMap& known) const {
  Graph graph(*this);
  InferShapes(graph, known);
  return Collect(graph, &TensorSpec::shape);
}

Inferred<DType> Symbol::InferType(const TypeMap& known) const {
  Graph graph(*this);
  InferTypes(graph, known);
  return Collect(graph, &TensorSpec::dtype);
}

}  // namespace shoal
