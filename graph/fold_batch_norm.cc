#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "graph/node.h"
#include "graph/rewrite.h"
#include "ops/batch_norm.h"
#include "ops/convolution.h"
#include "ops/fully_connected.h"
#include "ops/params_of.h"

namespace shoal {
namespace {

// Of a BatchNorm, whose states follow its arguments, and of the layer before it.
enum NormInput { kNormData, kGamma, kBeta, kMean, kVariance };
enum LayerInput { kLayerData, kWeight, kBias };

// Whether the first axis of the layer's weight is `axis` of its output.
bool MakesChannelsOf(const Node& layer, int64_t axis) {
  if (const auto* convolution = ParamsOf<ConvolutionParams>(layer.op.get())) {
    return axis == 1 || axis == -1 - convolution->kernel.ndim();
  }
  const auto* dense = ParamsOf<FullyConnectedParams>(layer.op.get());
  return dense != nullptr && !dense->relu && (axis == -1 || (axis == 1 && dense->flatten));
}

class Folder {
 public:
  Folder(const Symbol& symbol, const ArrayMap& weights) : weights_(weights) {
    for (const std::shared_ptr<const Node>& node : SortNodes(symbol)) {
      CountUses(node->inputs);
    }
    CountUses(EntriesOf(symbol));
  }

  // The copy becomes the layer before it. It keeps its name, and its beta is the new bias.
  void Fold(const Node& norm, Node& copy) const {
    const auto* params = ParamsOf<BatchNormParams>(norm.op.get());
    if (params == nullptr || !CanFold(norm, *params)) return;
    Rescale(norm, *params);
    const std::shared_ptr<const Node> layer = copy.inputs[kNormData].node;
    copy.op = layer->op;
    copy.inputs = {layer->inputs[kLayerData], layer->inputs[kWeight], copy.inputs[kBeta]};
    ChangeSetting(copy, "no_bias", "False");
  }

 private:
  void CountUses(const std::vector<NodeEntry>& entries) {
    for (const auto& [node, index] : entries) {
      node->is_variable() ? ++variable_uses_[node->name] : ++operator_uses_[node.get()];
      if (index > 0) statistics_read_.insert(node.get());
    }
  }

  bool IsWeight(const NodeEntry& entry) const {
    return entry.node->is_variable() && weights_.contains(entry.node->name) &&
           weights_.at(entry.node->name).dtype() == DType::kFloat32;
  }

  bool MayOverwrite(const NodeEntry& entry) const {
    return IsWeight(entry) && variable_uses_.at(entry.node->name) == 1;
  }

  bool CanFold(const Node& norm, const BatchNormParams& params) const {
    const Node& layer = *norm.inputs[kNormData].node;
    if (params.relu || statistics_read_.contains(&norm) || !MakesChannelsOf(layer, params.axis)) {
      return false;
    }
    const auto are_weights = [this](const Node& node) {
      return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                         [this](const NodeEntry& input) { return IsWeight(input); });
    };
    return operator_uses_.at(&layer) == 1 && are_weights(norm) && are_weights(layer) &&
           MayOverwrite(layer.inputs[kWeight]) && MayOverwrite(norm.inputs[kBeta]);
  }

  std::span<float> ValuesOf(const Node& node, size_t input) const {
    const NDArray& array = weights_.at(node.inputs[input].node->name);
    array.WaitToWrite();
    return {array.data<float>(), static_cast<size_t>(array.size())};
  }

  void Rescale(const Node& norm, const BatchNormParams& params) const {
    const Node& layer = *norm.inputs[kNormData].node;
    const std::span<float> weight = ValuesOf(layer, kWeight);
    const std::span<float> bias =
        layer.inputs.size() > kBias ? ValuesOf(layer, kBias) : std::span<float>();
    const std::span<float> gamma = ValuesOf(norm, kGamma);
    const std::span<float> beta = ValuesOf(norm, kBeta);
    const std::span<float> mean = ValuesOf(norm, kMean);
    const std::span<float> variance = ValuesOf(norm, kVariance);
    const size_t row_size = weight.size() / beta.size();
    for (size_t c = 0; c < beta.size(); ++c) {
      const double scale = (params.fix_gamma ? 1 : gamma[c]) / std::sqrt(variance[c] + params.eps);
      for (float& value : weight.subspan(c * row_size, row_size)) value = Narrow(value * scale);
      beta[c] = Narrow(beta[c] + ((bias.empty() ? 0.0 : bias[c]) - mean[c]) * scale);
    }
  }

  // A dead channel's weights would become subnormal, with which a CPU is many times slower.
  static float Narrow(double value) {
    const auto narrow = static_cast<float>(value);
    return std::fpclassify(narrow) == FP_SUBNORMAL ? 0 : narrow;
  }

  const ArrayMap& weights_;
  std::map<std::string, int> variable_uses_;
  std::map<const Node*, int> operator_uses_;
  std::set<const Node*> statistics_read_;  // Those with a reader of an output past the first.
};

}  // namespace

Symbol FoldBatchNorm(const Symbol& symbol, ArrayMap& weights) {
  const Folder folder(symbol, weights);
  Symbol folded = RewriteNodes(
      symbol, [&folder](const Node& original, Node& copy) { folder.Fold(original, copy); });
  std::set<std::string> read;
  for (const std::shared_ptr<const Node>& node : SortNodes(folded)) {
    if (node->is_variable()) read.insert(node->name);
  }
  std::erase_if(weights, [&read](const auto& entry) { return !read.contains(entry.first); });
  return folded;
}

}  // namespace shoal
