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

Symbol::Symbol(std::vector<Entry> entries) : entries_(std::move(entries)) {}

Symbol Symbol::Variable(const std::string& name, const Attributes& attributes) {
  return Symbol({{MakeVariable(name, attributes)}});
}

Symbol Symbol::Apply(const std::string& op, const std::string& name,
                     const std::vector<Symbol>& inputs, const Attributes& attributes) {
  std::vector<Entry> entries;
  for (const Symbol& input : inputs) {
    Require(input.entries_.size() == 1, op, " '", name, "': input ", entries.size(), " has ",
            input.entries_.size(), " outputs; pick one with GetOutput");
    entries.push_back(input.entries_[0]);
  }
  const std::shared_ptr<const Node> node = MakeOperator(op, name, std::move(entries), attributes);
  std::vector<Entry> outputs(node->op->NumVisibleOutputs());
  for (int index = 0; index < std::ssize(outputs); ++index) outputs[index] = {node, index};
  return Symbol(std::move(outputs));
}

Symbol Symbol::Group(const std::vector<Symbol>& symbols) {
  std::vector<Entry> entries;
  for (const Symbol& symbol : symbols) {
    entries.insert(entries.end(), symbol.entries_.begin(), symbol.entries_.end());
  }
  return Symbol(std::move(entries));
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
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.push_back(entry.node->OutputName(entry.index));
  return names;
}

std::vector<LayerInfo> Symbol::ListLayers() const {
  const Graph graph(*this);
  std::vector<LayerInfo> layers;
  for (Graph::Op op : graph.ops) {
    op.inputs.insert(op.inputs.end(), op.aux_states.begin(), op.aux_states.end());
    op.outputs.resize(op.property->NumVisibleOutputs());
    layers.push_back({op.name, op.type, graph.NamesOf(op.inputs), graph.NamesOf(op.outputs)});
  }
  return layers;
}

std::map<std::string, Attributes> Symbol::ListVariableAttributes() const {
  std::map<std::string, Attributes> attributes;
  for (const Graph::Value& value : Graph(*this).values) {
    if (!value.tags.empty()) attributes[value.name] = value.tags;
  }
  return attributes;
}

Symbol Symbol::GetInternals() const {
  std::vector<Entry> internals;
  for (const std::shared_ptr<const Node>& node : SortNodes(entries_)) {
    const int visible = node->is_variable() ? 1 : node->op->NumVisibleOutputs();
    for (int index = 0; index < visible; ++index) internals.push_back({node, index});
  }
  return Symbol(std::move(internals));
}

Symbol Symbol::GetOutput(const std::string& name) const {
  const std::vector<std::string> names = ListOutputs();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    Fail("the symbol has no output '", name, "'; ", SuggestName(name, names));
  return Symbol({entries_[found - names.begin()]});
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
