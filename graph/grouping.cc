#include "graph/grouping.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

using Tags = std::vector<std::optional<std::string>>;

constexpr int kNoNode = -1;
// A graph may have no narrow place, as where skip connections span it.
constexpr int kMostLayersInGroup = 8;

// BatchNorm does not count, so that it stays with the convolution before it.
bool IsLayer(const Graph::Op& op) {
  return op.aux_states.empty() &&
         std::ranges::any_of(op.property->ListArguments(), [](const std::string& name) {
           return name == "weight" || name == "gamma" || name == "parameters";
         });
}

// For each operator, how many computed values are made before it and read from it on.
std::vector<int> CountLiveValues(const Graph& graph) {
  std::vector<int> last_reader(graph.values.size(), kNoNode);
  for (int index = 0; index < std::ssize(graph.ops); ++index) {
    for (const int input : graph.ops[index].inputs) last_reader[input] = index;
  }
  std::vector<int> live(graph.ops.size() + 1);
  for (int index = 0; index < std::ssize(graph.ops); ++index) {
    for (const int output : graph.ops[index].outputs) {
      if (graph.ops[index].inputs.empty() || last_reader[output] == kNoNode) continue;
      ++live[index + 1];
      --live[last_reader[output] + 1];
    }
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

// Starts a group at each layer that only one value leads to, and names it after that layer.
Tags Cut(const Graph& graph) {
  const std::vector<int> live = CountLiveValues(graph);
  const auto first = std::ranges::find_if(graph.ops, IsLayer);
  std::string name = first != graph.ops.end() ? first->name : "all";
  std::set<std::string> taken = {name};
  Tags tags(graph.ops.size());
  int layers = 0;
  for (size_t index = 0; index < graph.ops.size(); ++index) {
    const Graph::Op& op = graph.ops[index];
    if (IsLayer(op)) ++layers;
    if (IsLayer(op) && layers > 1 && (live[index] <= 1 || layers > kMostLayersInGroup)) {
      for (name = op.name; !taken.insert(name).second;) name += StrCat("_", index);
      layers = 1;
    }
    if (!op.inputs.empty()) tags[index] = name;
  }
  return tags;
}

Tags TagsOf(const Graph& graph) {
  Tags tags;
  for (const Graph::Op& op : graph.ops) tags.push_back(op.group);
  const bool tagged =
      std::ranges::any_of(tags, [](const auto& tag) { return tag.has_value(); }) ||
      std::ranges::any_of(graph.values, [](const auto& one) { return !!GroupTag(one.tags); });
  return tagged ? tags : Cut(graph);
}

void Suggest(int& group, int suggestion) {
  if (group == kNoNode) group = suggestion;
}

}  // namespace

Grouping::Grouping(const Graph& graph)
    : of_op(graph.ops.size(), kNoNode), of_value(graph.values.size(), kNoNode) {
  std::map<std::string, int> numbers;
  const auto number = [&](const std::optional<std::string>& tag) {
    if (!tag) return kNoNode;
    const auto [found, is_new] = numbers.try_emplace(*tag, names.size());
    if (is_new) names.push_back(*tag);
    return found->second;
  };
  const Tags tags = TagsOf(graph);
  for (size_t index = 0; index < graph.ops.size(); ++index) {
    const Graph::Op& op = graph.ops[index];
    for (const int input : op.inputs) {
      Suggest(of_value[input], number(GroupTag(graph.values[input].tags)));
    }
    // Operators that update one auxiliary state cannot be apart.
    for (const int state : op.aux_states) Suggest(of_op[index], of_value[state]);
    Suggest(of_op[index], number(tags[index]));
    for (const int input : op.inputs) Suggest(of_op[index], of_value[input]);
    if (!op.aux_states.empty() && of_op[index] == kNoNode && !names.empty()) of_op[index] = 0;
    for (const int state : op.aux_states) of_value[state] = of_op[index];
    for (const int output : op.outputs) of_value[output] = of_op[index];
  }
  for (const int output : graph.outputs) {
    Suggest(of_value[output], number(GroupTag(graph.values[output].tags)));
  }
  if (names.empty()) number("all");
  // What is left has nothing tagged before it, and follows a reader.
  std::vector<int> readers(graph.values.size(), kNoNode);
  for (size_t index = graph.ops.size(); index-- > 0;) {
    const Graph::Op& op = graph.ops[index];
    for (const int output : op.outputs) Suggest(of_op[index], readers[output]);
    Suggest(of_op[index], 0);
    for (const auto* list : {&op.outputs, &op.aux_states}) {
      for (const int value : *list) of_value[value] = of_op[index];
    }
    for (const int input : op.inputs) readers[input] = of_op[index];
  }
  for (size_t value = 0; value < of_value.size(); ++value) {
    Suggest(of_value[value], std::max(0, readers[value]));
  }
}

}  // namespace shoal
