#include "worker/weight_sync.h"

#include <cmath>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "kvstore/store_types.h"
#include "worker/weights.h"

namespace shoal {
namespace {

float Multiplier(const std::string& variable, const Attributes& attributes, const std::string& key,
                 float fallback) {
  const auto found = attributes.find(key);
  if (found == attributes.end()) return fallback;
  std::string_view text = Trim(found->second);
  if (text.ends_with('f')) text.remove_suffix(1);  // As mxnet-cpp writes floats.
  const float value = ParseNumber<float>(text).value_or(NAN);
  Require(std::isfinite(value), "'", variable, "' has ", key, " '", found->second,
          "'; expected a number");
  return value;
}

// Biases and first layers are smaller. They weigh little on the wire, and their gradients are so
// large that a codec which suits the other weights falls ever further behind.
constexpr int64_t kCompressFromElements = 1024;

KeyInit WeightKey(const std::string& name, const NDArray& value, const Attributes& attributes) {
  const bool decays = name.ends_with("_weight") || name.ends_with("_gamma");
  return {.key = name,
          .value = value,
          .lr_mult = Multiplier(name, attributes, "__lr_mult__", 1),
          .wd_mult = Multiplier(name, attributes, "__wd_mult__", decays ? 1 : 0),
          .adopt = true,
          .compress = value.size() >= kCompressFromElements};
}

// For what never changes, and so stays out of the store.
void CopyToOtherDevices(const std::string& name, const std::vector<BindArrays>& copies) {
  for (size_t device = 1; device < copies.size(); ++device) {
    FindWeight(copies.front(), name).CopyTo(FindWeight(copies[device], name));
  }
}

}  // namespace

WeightSync::WeightSync(const Model& model, const std::vector<BindArrays>& copies, int replicas,
                       const OptimizerSpec& optimizer, KVStore& store)
    : store_(store), replicas_(replicas) {
  std::map<std::string, Attributes> attributes = model.symbol().ListVariableAttributes();
  std::vector<KeyInit> keys;
  for (const std::string& name : model.weight_names()) {
    if (!copies.front().arguments.contains(name)) continue;
    if (!copies.front().gradients.contains(name)) {
      CopyToOtherDevices(name, copies);
      continue;
    }
    KeyArrays weight{.key = name, .priority = -static_cast<int>(weights_.size())};
    for (const BindArrays& copy : copies) {
      weight.values.push_back(copy.gradients.at(name));
      weight.outputs.push_back(copy.arguments.at(name));
    }
    keys.push_back(WeightKey(name, weight.outputs.front(), attributes[name]));
    weights_.push_back(std::move(weight));
  }
  for (const std::string& name : model.symbol().ListAuxiliaryStates()) {
    if (!copies.front().aux_states.contains(name)) continue;
    if (model.tuning().frozen_states.contains(name)) {
      CopyToOtherDevices(name, copies);
      continue;
    }
    KeyArrays state{.key = name};
    for (const BindArrays& copy : copies) state.values.push_back(copy.aux_states.at(name));
    state.outputs = state.values;
    keys.push_back({.key = name, .value = state.values.front(), .optimize = false});
    aux_states_.push_back(std::move(state));
  }
  store_.Init(keys);
  store_.SetOptimizer(optimizer);
  store_.Pull(weights_);
  store_.Pull(aux_states_);
}

void WeightSync::Settle() {
  if (IsAsynchronous(store_.type())) {
    store_.Barrier();
    store_.Pull(weights_);
    store_.Barrier();  // Or a fast worker's next push could come before a slow one's pull.
  }
  store_.PushPull(aux_states_);
  for (const KeyArrays& state : aux_states_) {
    const auto copies = static_cast<float>(state.values.size() * replicas_);
    std::vector<float> values = state.outputs.front().ToVector();
    for (float& value : values) value /= copies;
    for (const NDArray& output : state.outputs) output.CopyFrom(values);
  }
}

}  // namespace shoal
