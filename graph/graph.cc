#include "graph/graph.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/node.h"

namespace shoal {

Graph::Graph(const Symbol& symbol) {
  std::unordered_map<const Node*, int> first_output;
  std::unordered_map<std::string_view, int> variables;
  std::unordered_set<int> mutated;
  const auto value_of = [&](const NodeEntry& entry) {
    return first_output.at(entry.node.get()) + entry.index;
  };
  const auto take_specs = [this](const Node& node, int value) {
    for (const TensorSpec& spec : node.output_specs) {
      values[value].spec = spec;
      values[value++].is_inferred = true;
    }
  };

  const std::vector<std::shared_ptr<const Node>> nodes = SortNodes(symbol);
  first_output.reserve(nodes.size());
  variables.reserve(nodes.size());
  values.reserve(2 * nodes.size());
  ops.reserve(nodes.size());
  for (const std::shared_ptr<const Node>& node : nodes) {
    const auto next_value = static_cast<int>(values.size());
    if (node->is_variable()) {
      const auto [found, is_new] = variables.try_emplace(node->name, next_value);
      if (is_new) {
        AddValue({.name = node->name, .is_variable = true});
        ++node_count;
      }
      values[found->second].tags.insert(node->tags.begin(), node->tags.end());
      first_output[node.get()] = found->second;
      take_specs(*node, found->second);
      continue;
    }
    Op op{.name = node->name,
          .type = node->op->TypeString(),
          .property = node->op,
          .id = node->id.value_or(ops.size()),
          .position = node_count++,
          .group = GroupTag(node->tags)};
    const size_t argument_count = node->inputs.size() - node->op->ListAuxiliaryStates().size();
    for (const NodeEntry& input : node->inputs) {
      (op.inputs.size() < argument_count ? op.inputs : op.aux_states).push_back(value_of(input));
    }
    mutated.insert(op.aux_states.begin(), op.aux_states.end());
    first_output[node.get()] = next_value;
    for (const std::string& output : node->op->ListOutputs()) {
      op.outputs.push_back(AddValue({.name = node->name + "_" + output}));
    }
    take_specs(*node, next_value);
    ops.push_back(std::move(op));
  }

  for (int value = 0; value < std::ssize(values); ++value) {
    if (values[value].is_variable)
      (mutated.contains(value) ? aux_states : arguments).push_back(value);
  }
  for (const NodeEntry& entry : EntriesOf(symbol)) outputs.push_back(value_of(entry));
}

int Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

std::vector<std::string> Graph::NamesOf(const std::vector<int>& indices) const {
  std::vector<std::string> names;
  names.reserve(indices.size());
  for (const int index : indices) names.push_back(values[index].name);
  return names;
}

std::vector<TensorSpec> Graph::SpecsOf(const std::vector<int>& indices) const {
  std::vector<TensorSpec> specs;
  specs.reserve(indices.size());
  for (const int index : indices) specs.push_back(values[index].spec);
  return specs;
}

std::optional<std::string> GroupTag(const Attributes& tags) {
  const auto found = tags.find("__ctx_group__");
  return found == tags.end() ? std::nullopt : std::optional(found->second);
}

bool HasGradient(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBfloat16;
}

std::shared_ptr<const OperatorProperty> MakeProperty(const std::string& type,
                                                     const Attributes& settings) {
  std::unique_ptr<OperatorProperty> property = OperatorProperty::Create(type);
  property->Init(settings);
  return property;
}

}  // namespace shoal
