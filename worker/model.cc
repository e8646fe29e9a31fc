#include "worker/model.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "data/mapped_file.h"
#include "graph/node.h"
#include "graph/rewrite.h"

namespace shoal {
namespace {

constexpr const char* kImageShapeTag = "__image_shape__";

// Its last input is the label.
bool IsLossHead(const Node& node) {
  if (node.is_variable()) return false;
  const std::string type = node.op->TypeString();
  return type == "SoftmaxOutput" || type.ends_with("RegressionOutput");
}

bool IsSoftmaxHead(const NodeEntry& output) {
  return IsLossHead(*output.node) && output.node->op->TypeString() == "SoftmaxOutput";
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
    return InFloat32(Symbol::FromJson(file.text()));
  } catch (const Error& error) {
    Fail(path, ": ", error.what());
  }
}

std::set<std::string> ListLabels(const Symbol& symbol) {
  std::set<std::string> labels;
  for (const std::shared_ptr<const Node>& node : SortNodes(symbol)) {
    if (!IsLossHead(*node)) continue;
    // They may pass through operators of one input, such as Reshape.
    const Node* label = node->inputs.back().node.get();
    while (label->inputs.size() == 1) label = label->inputs.front().node.get();
    if (label->is_variable() && label->name != "data") labels.insert(label->name);
  }
  return labels;
}

Symbol WithPlainLabels(const Symbol& symbol) {
  int count = 0;
  return RewriteNodes(symbol, [&count](const Node& /*original*/, Node& copy) {
    if (IsLossHead(copy)) copy.inputs.back() = {MakeVariable(StrCat("label ", count++), {})};
  });
}

Symbol WithImageShape(const Symbol& symbol, const std::string& data_name, const Shape& shape) {
  return RewriteNodes(symbol, [&](const Node& /*original*/, Node& copy) {
    if (copy.is_variable() && copy.name == data_name) copy.tags[kImageShapeTag] = StrCat(shape);
  });
}

std::string ImageShapeOf(const Symbol& symbol) {
  for (const auto& [name, tags] : symbol.ListVariableAttributes()) {
    if (tags.contains(kImageShapeTag)) return tags.at(kImageShapeTag);
  }
  return "";
}

Model::Model(Symbol symbol, Shape sample_shape, int64_t usual_rows)
    : symbol_(std::move(symbol)),
      saved_symbol_(symbol_),
      sample_shape_(std::move(sample_shape)),
      usual_rows_(usual_rows),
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

Model Model::OfInputs(Symbol symbol, std::string data_name, ShapesOfBatch shapes) {
  Model model;
  model.saved_symbol_ = model.symbol_ = std::move(symbol);
  model.data_name_ = std::move(data_name);
  model.shapes_of_batch_ = std::move(shapes);
  const ShapeMap inputs = model.InputShapes(1);
  for (std::string& name : model.symbol_.ListArguments()) {
    if (!inputs.contains(name)) model.weight_names_.push_back(std::move(name));
  }
  return model;
}

void Model::Tune(Tuning tuning, Symbol running) {
  tuning_ = std::move(tuning);
  symbol_ = std::move(running);
}

void Model::FitSampleShape() {
  const auto objection = [this]() -> std::string {
    try {
      OutputShapes(usual_rows_);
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
  if (shapes_of_batch_) return shapes_of_batch_(rows, length);
  ShapeMap shapes = {{data_name_, length > 0 ? Shape{rows, length} : DataShape(rows)}};
  const ShapeMap all = ByName(symbol_.ListArguments(), symbol_.InferShape(shapes).arguments);
  for (const std::string& label : label_names_) shapes[label] = all.at(label);
  return shapes;
}

std::vector<Shape> Model::OutputShapes(int64_t rows) const {
  if (shapes_of_batch_) return symbol_.InferShape(InputShapes(rows)).outputs;
  return symbol_.InferShape({{data_name_, DataShape(rows)}}).outputs;
}

std::vector<std::string> ListWeights(const Model& model) {
  std::vector<std::string> names = model.weight_names();
  for (std::string& name : model.symbol().ListAuxiliaryStates()) names.push_back(std::move(name));
  return names;
}

Symbol WithLossHead(const Symbol& symbol, const Attributes& settings) {
  const std::vector<NodeEntry>& outputs = EntriesOf(symbol);
  if (outputs.size() == 1 && !IsLossHead(*outputs.front().node)) {
    return Symbol::Apply("SoftmaxOutput", "softmax", {symbol}, settings);
  }
  const auto other = std::ranges::find_if_not(outputs, IsSoftmaxHead);
  if (other == outputs.end()) return symbol;
  Fail("the network's output '", other->node->OutputName(other->index),
       "' is no SoftmaxOutput; training needs one output of scores, or only SoftmaxOutput heads. "
       "--layer-before-fullc gives a network a new head");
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
