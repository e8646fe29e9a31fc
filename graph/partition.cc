#include "graph/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "engine/text.h"
#include "graph/node.h"
#include "graph/passes.h"

namespace shoal {
namespace {

constexpr int kAbsent = -1;

}  // namespace

Partition::Partition(Graph graph, const Grouping& groups, const std::vector<int>& owners,
                     const BindInputs& inputs)
    : graph_(std::move(graph)) {
  InferShapes(graph_, inputs.shapes);
  InferTypes(graph_, inputs.types);
  for (const int group : groups.of_value) value_owners_.push_back(owners[group]);
  is_input_.resize(graph_.values.size());
  for (const int value : graph_.arguments) {
    is_input_[value] = inputs.shapes.contains(graph_.values[value].name);
  }
  CopyVariablesThatLeave();
  FindWantedGradients(inputs);
  FormPieces();
  ConnectPieces();
}

void Partition::CopyVariablesThatLeave() {
  std::map<int, int> copies;
  const auto copy_of = [&](int variable) {
    const auto [found, is_new] = copies.try_emplace(variable);
    if (!is_new) return found->second;
    const Graph::Value original = graph_.values[variable];
    found->second = graph_.AddValue({.name = original.name, .spec = original.spec});
    value_owners_.push_back(OwnerOf(variable));
    is_input_.push_back(false);
    graph_.ops.push_back({.name = original.name,
                          .type = "_copy",
                          .property = MakeProperty("_copy"),
                          .inputs = {variable},
                          .outputs = {found->second}});
    return found->second;
  };
  for (Graph::Op& op : std::exchange(graph_.ops, {})) {
    for (int& input : op.inputs) {
      const bool stays = IsInput(input) || OwnerOf(input) == OwnerOf(op.outputs.at(0));
      if (graph_.values[input].is_variable && !stays) input = copy_of(input);
    }
    graph_.ops.push_back(std::move(op));
  }
  for (int& output : graph_.outputs) {
    if (graph_.values[output].is_variable) output = copy_of(output);
  }
}

// By the rule that each piece's own plan follows.
void Partition::FindWantedGradients(const BindInputs& inputs) {
  wants_gradient_.resize(graph_.values.size());
  const auto can_have = [this](int value) { return HasGradient(graph_.values[value].spec.dtype); };
  const std::vector<std::string> names = graph_.NamesOf(graph_.arguments);
  std::set<std::string> unknown = inputs.frozen;
  for (const int value : graph_.arguments) {
    wants_gradient_[value] = unknown.erase(graph_.values[value].name) == 0 && !IsInput(value) &&
                             inputs.request != OpRequest::kNull && can_have(value);
  }
  if (!unknown.empty()) {
    Fail("cannot freeze '", *unknown.begin(), "', which is no argument; ",
         SuggestName(*unknown.begin(), names));
  }
  for (const Graph::Op& op : graph_.ops) {
    if (std::ranges::none_of(op.inputs, [this](int input) { return WantsGradient(input); }))
      continue;
    for (const int output : op.property->DeclareBackwardDependency().output_grads) {
      wants_gradient_[op.outputs.at(output)] = can_have(op.outputs.at(output));
    }
  }
}

// Every operator runs as late as it can, so that one which reads only weights joins its readers.
void Partition::FormPieces() {
  std::vector<int> depths(graph_.values.size());
  std::map<std::pair<int, int>, std::vector<int>> members;
  for (int index = static_cast<int>(graph_.ops.size()); index-- > 0;) {
    const Graph::Op& op = graph_.ops[index];
    const int owner = OwnerOf(op.outputs[0]);
    int depth = 0;
    for (const int output : op.outputs) depth = std::max(depth, depths[output]);
    for (const int input : op.inputs) {
      depths[input] = std::max(depths[input], depth + (OwnerOf(input) != owner ? 1 : 0));
    }
    members[{-depth, owner}].push_back(index);
  }
  value_pieces_.assign(graph_.values.size(), kAbsent);
  for (const auto& [key, ops] : members) {
    for (const int op : ops) {
      for (const int output : graph_.ops[op].outputs) value_pieces_[output] = std::ssize(pieces_);
    }
    pieces_.push_back(
        {.owner = key.second, .depth = -key.first, .ops = {ops.rbegin(), ops.rend()}});
  }
}

void Partition::AddOutput(int value) {
  if (output_indices_[value] != kAbsent) return;
  std::vector<int>& outputs = pieces_[PieceOf(value)].outputs;
  output_indices_[value] = std::ssize(outputs);
  outputs.push_back(value);
}

void Partition::ConnectPieces() {
  output_indices_.assign(graph_.values.size(), kAbsent);
  for (const int output : graph_.outputs) AddOutput(output);
  for (int index = 0; index < std::ssize(pieces_); ++index) {
    Piece& piece = pieces_[index];
    std::set<int> seen;
    for (const int op : piece.ops) {
      for (const int state : graph_.ops[op].aux_states) {
        if (seen.insert(state).second) piece.aux_states.push_back(state);
      }
    }
    for (const int op : piece.ops) {
      for (const int input : graph_.ops[op].inputs) {
        if (PieceOf(input) == index || !seen.insert(input).second) continue;
        if (graph_.values[input].is_variable) {
          piece.variables.push_back(input);
          continue;
        }
        AddOutput(input);
        piece.incoming.push_back(std::ssize(links_));
        pieces_[PieceOf(input)].outgoing.push_back(std::ssize(links_));
        links_.push_back({input, PieceOf(input), index});
      }
    }
  }
}

Graph Partition::Reshaped(const ShapeMap& shapes) const {
  Graph shaped = graph_;
  InferShapes(shaped, shapes);
  for (size_t index = 0; index < shaped.values.size(); ++index) {
    const Graph::Value& value = shaped.values[index];
    const Shape& bound = graph_.values[index].spec.shape;
    Require(!value.is_variable || is_input_[index] || value.spec.shape == bound,
            "with these inputs '", value.name, "' would have shape ", value.spec.shape,
            ", but it was bound with ", bound);
  }
  return shaped;
}

std::string Partition::NameOf(int value) const {
  const Graph::Value& of = graph_.values[value];
  return of.is_variable ? of.name : StrCat(of.name, " (value ", value, ")");
}

Symbol Partition::SymbolOf(const Piece& piece, const Graph& shaped) const {
  std::unordered_map<int, NodeEntry> entries;
  const auto entry_of = [&](int value) {
    const auto [found, is_new] = entries.try_emplace(value);
    if (is_new) {
      const std::shared_ptr<Node> variable = MakeVariable(NameOf(value), {});
      variable->output_specs = {shaped.values[value].spec};
      found->second = {variable};
    }
    return found->second;
  };
  for (const int index : piece.ops) {
    const Graph::Op& op = shaped.ops[index];
    const auto node = std::make_shared<Node>();
    node->name = op.name;
    node->op = op.property;
    node->id = op.id;
    node->output_specs = shaped.SpecsOf(op.outputs);
    for (const auto* list : {&op.inputs, &op.aux_states}) {
      for (const int input : *list) node->inputs.push_back(entry_of(input));
    }
    for (int slot = 0; slot < std::ssize(op.outputs); ++slot) {
      entries[op.outputs[slot]] = {node, slot};
    }
  }
  std::vector<NodeEntry> outputs;
  outputs.reserve(piece.outputs.size());
  for (const int output : piece.outputs) outputs.push_back(entries.at(output));
  return SymbolFrom(std::move(outputs));
}

}  // namespace shoal
