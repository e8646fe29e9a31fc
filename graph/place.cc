#include <algorithm>
#include <optional>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "graph/passes.h"
#include "ops/copy.h"

namespace shoal {
namespace {

class Placer {
 public:
  Placer(Graph& graph, const ContextMap& group_to_ctx)
      : graph_(graph),
        group_to_ctx_(group_to_ctx),
        values_(graph.values.size()),
        ops_(graph.ops.size()) {}

  void Run(Context ctx, const ContextMap& arrays) {
    FollowTags(arrays);
    for (const int argument : graph_.arguments) values_[argument] = values_[argument].value_or(ctx);
    FollowInputs();
    FollowConsumers();
    for (const Graph::Op& op : graph_.ops) PlaceAuxStates(op);
    for (size_t value = 0; value < values_.size(); ++value) {
      graph_.values[value].ctx = values_[value].value_or(ctx);
    }
  }

 private:
  Context ContextOf(const std::string& group, const std::string& kind,
                    const std::string& name) const {
    const auto found = group_to_ctx_.find(group);
    if (found != group_to_ctx_.end()) return found->second;
    std::vector<std::string> groups;
    groups.reserve(group_to_ctx_.size());
    for (const auto& entry : group_to_ctx_) groups.push_back(entry.first);
    Fail("Bind: ", kind, " '", name, "' is in the group '", group,
         "', which group_to_ctx does not map; ", SuggestName(group, groups));
  }

  // A variable with neither a tag nor an array goes to its first tagged reader.
  void FollowTags(const ContextMap& arrays) {
    for (size_t index = 0; index < ops_.size(); ++index) {
      const Graph::Op& op = graph_.ops[index];
      if (!op.group) continue;
      ops_[index] = ContextOf(*op.group, op.type, op.name);
      for (const int input : op.inputs) {
        if (graph_.values[input].is_variable && !values_[input]) values_[input] = ops_[index];
      }
    }
    for (size_t index = 0; index < values_.size(); ++index) {
      const Graph::Value& value = graph_.values[index];
      if (!value.is_variable) continue;
      const auto array = arrays.find(value.name);
      if (array != arrays.end()) values_[index] = array->second;
      const std::optional<std::string> group = GroupTag(value.tags);
      if (!group) continue;
      const Context tagged = ContextOf(*group, "the variable", value.name);
      if (array != arrays.end() && array->second != tagged) {
        Fail("Bind: the array of '", value.name, "' is on ", array->second, " but its group '",
             *group, "' is on ", tagged);
      }
      values_[index] = tagged;
    }
  }

  void FollowInputs() {
    for (size_t index = 0; index < ops_.size(); ++index) {
      const Graph::Op& op = graph_.ops[index];
      for (const int input : op.inputs) Suggest(ops_[index], values_[input]);
      for (const int state : op.aux_states) Suggest(ops_[index], values_[state]);
      for (const int output : op.outputs) values_[output] = ops_[index];
    }
  }

  // What is left has no inputs, or only such operators before it.
  void FollowConsumers() {
    for (size_t index = ops_.size(); index-- > 0;) {
      Graph::Op& op = graph_.ops[index];
      for (const int output : op.outputs) Suggest(ops_[index], values_[output]);
      op.ctx = ops_[index].value_or(group_to_ctx_.begin()->second);
      for (const int output : op.outputs) values_[output] = op.ctx;
      for (const int input : op.inputs) Suggest(values_[input], op.ctx);
    }
  }

  void PlaceAuxStates(const Graph::Op& op) {
    for (const int state : op.aux_states) {
      const Context ctx = values_[state].value_or(op.ctx);
      Require(ctx == op.ctx, "Bind: ", op.type, " '", op.name, "' runs on ", op.ctx,
              " but its auxiliary state '", graph_.values[state].name, "' is on ", ctx,
              "; auxiliary states cannot cross devices");
      values_[state] = ctx;
    }
  }

  static void Suggest(std::optional<Context>& place, const std::optional<Context>& suggestion) {
    if (!place) place = suggestion;
  }

  Graph& graph_;
  const ContextMap& group_to_ctx_;
  std::vector<std::optional<Context>> values_;
  std::vector<std::optional<Context>> ops_;
};

}  // namespace

void PlaceOnDevices(Graph& graph, Context ctx, const ContextMap& group_to_ctx,
                    const ContextMap& arrays) {
  if (!group_to_ctx.empty()) return Placer(graph, group_to_ctx).Run(ctx, arrays);
  for (Graph::Value& value : graph.values) value.ctx = ctx;
  for (Graph::Op& op : graph.ops) op.ctx = ctx;
}

void InsertTransfers(Graph& graph) {
  const std::shared_ptr<const OperatorProperty> copy = MakeProperty(kConvertOp);
  std::map<std::pair<int, Context>, int> arrived;
  for (Graph::Op& op : std::exchange(graph.ops, {})) {
    for (int& input : op.inputs) {
      if (graph.values[input].ctx == op.ctx) continue;
      const auto [found, is_new] = arrived.try_emplace({input, op.ctx});
      if (is_new) {
        const std::string name = graph.values[input].name;
        found->second =
            graph.AddValue({.name = name, .spec = graph.values[input].spec, .ctx = op.ctx});
        graph.ops.push_back({.name = name,
                             .type = "transfer of",
                             .property = copy,
                             .inputs = {input},
                             .outputs = {found->second},
                             .position = op.position,
                             .ctx = op.ctx,
                             .is_transfer = true});
      }
      input = found->second;
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace shoal
