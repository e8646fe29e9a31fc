#include "worker/model.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "data/mapped_file.h"

namespace shoal {
namespace {

std::vector<LayerInfo> ListLossHeads(const Symbol& symbol) {
  std::vector<LayerInfo> layers = symbol.ListLayers();
  std::erase_if(layers, [](const LayerInfo& layer) { return layer.op != "SoftmaxOutput"; });
  return layers;
}

Shape Prepend(int64_t extent, const Shape& shape) {
  std::vector<int64_t> dims = shape.dims();
  dims.insert(dims.begin(), extent);
  return Shape(std::move(dims));
}

}  // namespace

Symbol LoadSymbol(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return Symbol::FromJson(file.text());
  } catch (const Error& error) {
    Fail(path, ": ", error.what());
  }
}

std::set<std::string> ListLabels(const Symbol& symbol) {
  std::set<std::string> inputs;
  for (const LayerInfo& head : ListLossHeads(symbol)) inputs.insert(head.inputs.back());
  std::set<std::string> labels;
  for (const std::string& name : symbol.ListArguments()) {
    if (inputs.contains(name)) labels.insert(name);
  }
  return labels;
}

Model::Model(Symbol symbol, Shape sample_shape)
    : symbol_(std::move(symbol)),
      sample_shape_(std::move(sample_shape)),
      label_names_(ListLabels(symbol_)),
      weight_names_(symbol_.ListArguments()) {
  std::erase_if(weight_names_, [this](const auto& name) { return label_names_.contains(name); });
  Require(!weight_names_.empty(), "the network has no argument to feed data to");
  auto data = std::find(weight_names_.begin(), weight_names_.end(), "data");
  if (data == weight_names_.end()) data = weight_names_.begin();
  data_name_ = *data;
  weight_names_.erase(data);
  FitSampleShape();
}

Model Model::OfSequences(Symbol symbol, int64_t max_length) {
  Model model(std::move(symbol), {max_length});
  model.max_length_ = max_length;
  return model;
}

void Model::FitSampleShape() {
  const auto objection = [this]() -> std::string {
    try {
      OutputShapes(1);
      return "";
    } catch (const Error& error) {
      return StrCat("the network cannot take samples of shape ", sample_shape_, ": ", error.what());
    }
  };
  const std::string first = objection();
  if (first.empty()) return;
  Require(sample_shape_.ndim() == 2, first);
  sample_shape_ = Prepend(1, sample_shape_);
  Require(objection().empty(), first);
}

Shape Model::DataShape(int64_t rows) const { return Prepend(rows, sample_shape_); }

ShapeMap Model::InputShapes(int64_t rows, int64_t length) const {
  ShapeMap shapes = {{data_name_, length > 0 ? Shape{rows, length} : DataShape(rows)}};
  const ShapeMap all = ByName(symbol_.ListArguments(), symbol_.InferShape(shapes).arguments);
  for (const std::string& label : label_names_) shapes[label] = all.at(label);
  return shapes;
}

std::vector<Shape> Model::OutputShapes(int64_t rows) const {
  return symbol_.InferShape({{data_name_, DataShape(rows)}}).outputs;
}

Symbol WithLossHead(const Symbol& symbol, const Attributes& settings) {
  std::set<std::string> losses;
  for (const LayerInfo& head : ListLossHeads(symbol)) losses.insert(head.outputs.front());
  const std::vector<std::string> outputs = symbol.ListOutputs();
  if (outputs.size() == 1 && !losses.contains(outputs.front())) {
    return Symbol::Apply("SoftmaxOutput", "softmax", {symbol}, settings);
  }
  for (const std::string& output : outputs) {
    Require(losses.contains(output), "the network has ", outputs.size(), " outputs, and '", output,
            "' is no SoftmaxOutput; training needs one output, or only SoftmaxOutput heads");
  }
  return symbol;
}

int64_t CountClasses(const Model& model) {
  const ShapeMap inputs = model.InputShapes(1);
  const int64_t length = model.max_length();
  for (const std::string& label : model.label_names()) {
    Require(length == 0 || inputs.at(label) == Shape{1, length}, "the network's label '", label,
            "' has shape ", inputs.at(label), " for data of shape ", Shape{1, length},
            "; text needs scores of shape (batch, time, tokens), and preserve_shape");
    Require(length > 0 || inputs.at(label).size() == 1, "the network's label '", label,
            "' has shape ", inputs.at(label),
            " for one sample; training needs one class for each sample");
  }
  const std::vector<Shape> outputs = model.OutputShapes(1);
  for (const Shape& output : outputs) {
    Require(output.size() == outputs.front().size(), "the network's heads have shapes ",
            outputs.front(), " and ", output, "; they get the same labels, so they must agree");
  }
  const Shape& scores = outputs.front();
  if (length == 0) return scores.size();
  Require(scores == Shape{1, length, scores.dims().back()}, "the network's output has shape ",
          scores, " for data of shape ", Shape{1, length}, "; text needs (batch, time, tokens)");
  return scores.dims().back();
}

}  // namespace shoal
