#include "worker/fine_tuning.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "engine/text.h"
#include "graph/layer_list.h"
#include "graph/node.h"
#include "graph/rewrite.h"
#include "ops/batch_norm.h"
#include "ops/params_of.h"
#include "worker/model.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

using Names = std::set<std::string>;

// By the layer's name or, as in MXNet, its output's.
Symbol CutAt(const Symbol& network, const std::string& layer) {
  std::vector<NodeEntry> matches;
  std::vector<std::string> names;
  const Symbol internals = network.GetInternals();
  for (const NodeEntry& entry : EntriesOf(internals)) {
    const Node& node = *entry.node;
    if (node.is_variable()) continue;
    if (entry.index == 0) names.push_back(node.name);
    if ((entry.index == 0 && node.name == layer) || node.OutputName(entry.index) == layer) {
      matches.push_back(entry);
    }
  }
  if (matches.empty()) {
    std::ranges::reverse(names);  // Cuts are near the end.
    throw UsageError(StrCat("--layer-before-fullc: the network has no layer '", layer, "'; ",
                            SuggestName(layer, names)));
  }
  RequireUsage(matches.size() == 1, "--layer-before-fullc: ", matches.size(), " layers are named '",
               layer, "'; rename one in the symbol's file");
  Symbol body = SymbolFrom(std::move(matches));
  RequireUsage(ListLabels(body).empty(), "--layer-before-fullc: '", layer,
               "' is a loss head, or follows one; give an earlier layer");
  return body;
}

// `wanted`, or that with a number, so that no node of `body` has the name or starts with it.
std::string UnusedName(const Symbol& body, const std::string& wanted) {
  Names taken;
  for (const std::shared_ptr<const Node>& node : SortNodes(body)) {
    taken.insert(node->name.substr(0, node->name.find('_')));
  }
  std::string name = wanted;
  for (int number = 1; taken.contains(name); ++number) name = StrCat(wanted, number);
  return name;
}

bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// A name that a pattern may match, and a variable that it then freezes.
struct NamedArray {
  std::string name;
  std::string variable;
};

std::vector<NamedArray> ListTargets(const Model& model) {
  std::vector<NamedArray> targets;
  Names variables;
  for (const std::string& name : ListWeights(model)) {
    if (model.tuning().new_weights.contains(name)) continue;
    targets.push_back({name, name});
    variables.insert(name);
  }
  for (const LayerInfo& layer : ListLayers(model.symbol())) {
    for (const std::string& input : layer.inputs) {
      if (variables.contains(input)) targets.push_back({layer.name, input});
    }
  }
  return targets;
}

std::string Advise(const std::string& pattern, const std::vector<NamedArray>& targets) {
  const auto matches_any = [&targets](const std::string& other) {
    return std::ranges::any_of(targets,
                               [&](const NamedArray& t) { return Matches(other, t.name); });
  };
  for (const std::string& wider : {pattern + "*", "*" + pattern + "*"}) {
    if (matches_any(wider)) return StrCat("did you mean '", wider, "'?");
  }
  if (pattern.find(".*") != std::string::npos ||
      pattern.find_first_of("^$|,") != std::string::npos) {
    return "it is one shell pattern, such as 'conv*', and --freeze may be repeated";
  }
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const NamedArray& target : targets) names.push_back(target.name);
  return SuggestName(pattern, names);
}

Names MatchVariables(const Model& model, const std::vector<std::string>& patterns) {
  const std::vector<NamedArray> targets = ListTargets(model);
  Names matched;
  for (const std::string& pattern : patterns) {
    bool matches = false;
    for (const NamedArray& target : targets) {
      if (!Matches(pattern, target.name)) continue;
      matched.insert(target.variable);
      matches = true;
    }
    if (matches) continue;
    throw UsageError(StrCat("--freeze: '", pattern,
                            "' matches no weight, and no layer with weights",
                            model.tuning().new_weights.empty() ? "" : ", before the new head", "; ",
                            Advise(pattern, targets)));
  }
  return matched;
}

// A BatchNorm with nothing left to learn keeps its statistics too: the frozen layers after it were
// trained for those. Adds to `frozen` what then cannot change.
void FreezeStatistics(Node& node, Names& frozen) {
  const auto* params = ParamsOf<BatchNormParams>(node.op.get());
  if (params == nullptr) return;
  const std::string& gamma = node.inputs[BatchNormParams::kGamma].node->name;
  const std::string& beta = node.inputs[BatchNormParams::kBeta].node->name;
  const std::string& mean = node.inputs.end()[-2].node->name;
  const std::string& variance = node.inputs.end()[-1].node->name;
  const bool learns = !frozen.contains(beta) || !(params->fix_gamma || frozen.contains(gamma));
  if (learns && !frozen.contains(mean) && !frozen.contains(variance)) return;
  ChangeSetting(node, "use_global_stats", "True");
  frozen.insert({mean, variance});
  if (!learns) frozen.insert(gamma);
}

}  // namespace

Model MakeClassifier(const Symbol& network, const Shape& sample_shape, const FineTuningFlags& flags,
                     std::optional<int64_t> num_classes) {
  if (flags.layer_before_fullc.empty()) {
    Model model(WithLossHead(network), sample_shape);
    Freeze(model, flags.freeze);
    return model;
  }
  const Symbol body = CutAt(network, flags.layer_before_fullc);
  if (!num_classes) throw UsageError("--layer-before-fullc needs --num-classes for the new head");
  const std::string head = UnusedName(body, "fc");
  const Symbol scores =
      Symbol::Apply("FullyConnected", head, {body}, {{"num_hidden", StrCat(*num_classes)}});
  Model model(Symbol::Apply("SoftmaxOutput", UnusedName(body, "softmax"), {scores}), sample_shape);
  model.Tune({.new_weights = {head + "_weight", head + "_bias"}}, model.symbol());
  Freeze(model, flags.freeze);
  return model;
}

void Freeze(Model& model, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  Names frozen = MatchVariables(model, patterns);
  const Symbol running = RewriteNodes(
      model.symbol(),
      [&frozen](const Node& /*original*/, Node& copy) { FreezeStatistics(copy, frozen); });
  Model::Tuning tuning = model.tuning();
  for (const std::string& name : model.weight_names()) {
    if (frozen.contains(name)) tuning.frozen_weights.insert(name);
  }
  for (const std::string& name : running.ListAuxiliaryStates()) {
    if (frozen.contains(name)) tuning.frozen_states.insert(name);
  }
  RequireUsage(tuning.frozen_weights.size() < model.weight_names().size(),
               "--freeze leaves no weight to train; match fewer, or add a head with "
               "--layer-before-fullc");
  model.Tune(std::move(tuning), running);
}

}  // namespace shoal
