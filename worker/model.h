#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <shoal/graph/symbol.h>

namespace shoal {

// In float32, whatever floating-point types the file asks for. Errors name the file.
Symbol LoadSymbol(const std::filesystem::path& path);

// The arguments that loss heads take as labels.
std::set<std::string> ListLabels(const Symbol& symbol);

// For prediction: each loss head gets its labels from a variable, whose shape it can then infer.
Symbol WithPlainLabels(const Symbol& symbol);

// A checkpoint tags its data with the shape of the images that it was trained on. The second gives
// it as a text, which is empty if there is none.
Symbol WithImageShape(const Symbol& symbol, const std::string& data_name, const Shape& shape);
std::string ImageShapeOf(const Symbol& symbol);

// A symbol, and how batches are fed to it.
class Model {
 public:
  // What fine-tuning changes, by variable.
  struct Tuning {
    std::set<std::string> new_weights;  // Those of a new head, which no file has.
    std::set<std::string> frozen_weights;
    std::set<std::string> frozen_states;
  };

  // Samples go to the argument "data", or else to the first. Images of shape (H, W) gain a channel
  // axis if the symbol needs one. Throws if the symbol cannot take `usual_rows` such samples.
  Model(Symbol symbol, Shape sample_shape, int64_t usual_rows = 1);
  // Takes tokens of shape (rows, length), for any length up to `max_length`, with as many labels.
  static Model OfSequences(Symbol symbol, int64_t max_length);
  // Takes several inputs, of which `data_name` is one. The function stands for InputShapes.
  using ShapesOfBatch = std::function<ShapeMap(int64_t rows, int64_t length)>;
  static Model OfInputs(Symbol symbol, std::string data_name, ShapesOfBatch shapes);

  // `running` becomes the symbol, and must have the same variables.
  void Tune(Tuning tuning, Symbol running);

  const Symbol& symbol() const { return symbol_; }
  // As it was before Tune, for checkpoints.
  const Symbol& saved_symbol() const { return saved_symbol_; }
  const Tuning& tuning() const { return tuning_; }
  int64_t usual_rows() const { return usual_rows_; }
  const std::string& data_name() const { return data_name_; }
  const std::set<std::string>& label_names() const { return label_names_; }
  // All other arguments, front layer first.
  const std::vector<std::string>& weight_names() const { return weight_names_; }
  // 0 unless the samples are sequences.
  int64_t max_length() const { return max_length_; }

  // Of the data and the labels. `length` is that of sequences, if they are not the longest.
  ShapeMap InputShapes(int64_t rows, int64_t length = 0) const;
  std::vector<Shape> OutputShapes(int64_t rows) const;

 private:
  Model() = default;

  Shape DataShape(int64_t rows) const;
  void FitSampleShape();

  Symbol symbol_;
  Symbol saved_symbol_;
  Tuning tuning_;
  Shape sample_shape_;
  ShapesOfBatch shapes_of_batch_;
  int64_t usual_rows_ = 1;
  int64_t max_length_ = 0;
  std::string data_name_;
  std::set<std::string> label_names_;
  std::vector<std::string> weight_names_;
};

// The weights and then the auxiliary states, as a checkpoint has them.
std::vector<std::string> ListWeights(const Model& model);

// Returns the symbol if all its outputs are SoftmaxOutput, and adds that to a lone other output.
Symbol WithLossHead(const Symbol& symbol, const Attributes& settings = {});

// Of a model with loss heads. Throws unless each gives one distribution for each sample, or
// for each position of a sequence.
int64_t CountClasses(const Model& model);

// Pairs the results of inference with their names.
template <class T>
std::map<std::string, T> ByName(const std::vector<std::string>& names,
                                const std::vector<T>& values) {
  std::map<std::string, T> named;
  for (size_t i = 0; i < names.size(); ++i) named.emplace(names[i], values[i]);
  return named;
}

}  // namespace shoal
