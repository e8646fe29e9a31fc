#pragma once

#include <unordered_map>

#include "graph/node.h"
#include "support/bound_symbol.h"
#include "support/random_graph.h"

namespace shoal::test {

// A copy of the graph in which most operators and some arguments are in one of `groups`, and whose
// inputs carry their shapes.
inline Symbol WithRandomGroups(const RandomGraph& graph, const std::vector<std::string>& groups,
                               uint32_t seed) {
  std::mt19937 random(seed);
  std::unordered_map<const Node*, std::shared_ptr<const Node>> copies;
  const auto translate = [&copies](std::vector<NodeEntry> entries) {
    for (NodeEntry& entry : entries) entry.node = copies.at(entry.node.get());
    return entries;
  };
  for (const auto& node : SortNodes(graph.symbol)) {
    const auto copy = std::make_shared<Node>();
    copy->name = node->name;
    copy->op = node->op;
    copy->inputs = translate(node->inputs);
    const bool is_state = node->name.find("_moving_") != std::string::npos;
    if (!is_state && random() % 4 < (node->is_variable() ? 1U : 3U)) {
      copy->tags["__ctx_group__"] = groups[random() % groups.size()];
    }
    if (graph.shapes.contains(node->name)) {
      copy->tags["__shape__"] = StrCat(graph.shapes.at(node->name));
    }
    copies[node.get()] = copy;
  }
  return SymbolFrom(translate(EntriesOf(graph.symbol)));
}

// Two passes of a random graph, spread at random over `options.group_to_ctx`, give what they give
// on one CPU context. Returns the spread plan.
inline std::string ExpectOneDevicesResults(uint32_t seed, int layers, const BindOptions& options,
                                           double tolerance) {
  SCOPED_TRACE(StrCat("seed ", seed));
  const RandomGraph graph(seed, layers);
  const auto request = static_cast<OpRequest>(1 + seed % 3);
  BoundSymbol whole(graph.symbol, graph.shapes, {}, request);
  BindInputs inputs{.request = request};
  for (const auto& [name, array] : whole.executor.arg_dict()) {
    if (!whole.executor.grad_dict().contains(name)) inputs.frozen.insert(name);
  }
  std::vector<std::string> groups;
  groups.reserve(options.group_to_ctx.size());
  for (const auto& entry : options.group_to_ctx) groups.push_back(entry.first);
  Executor spread = Executor::SimpleBind(WithRandomGroups(graph, groups, seed), inputs, options);

  const auto dicts = {&Executor::arg_dict, &Executor::grad_dict, &Executor::aux_dict};
  for (const auto dict : dicts) {
    for (const auto& [name, array] : (whole.executor.*dict)())
      array.CopyTo((spread.*dict)().at(name));
  }
  for (int pass = 0; pass < 2; ++pass) {
    whole.ForwardBackward();
    spread.ReleaseOutputs();
    spread.SetRandomPosition({.seed = 7});
    spread.Forward(true);
    spread.Backward(whole.heads);
  }
  for (size_t i = 0; i < whole.heads.size(); ++i) {
    EXPECT_TRUE(
        AllClose(spread.outputs()[i].ToVector(), whole.executor.outputs()[i].ToVector(), tolerance))
        << "output " << i;
  }
  for (const auto dict : dicts) {
    for (const auto& [name, array] : (whole.executor.*dict)()) {
      EXPECT_TRUE(AllClose((spread.*dict)().at(name).ToVector(), array.ToVector(), tolerance))
          << name;
    }
  }
  return spread.DebugStr();
}

}  // namespace shoal::test
