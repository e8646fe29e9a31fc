#include "worker/problem.h"

#include <utility>

#include "worker/networks.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

// Common batch sizes divide it, so a benchmark meets no short batch.
constexpr int64_t kDefaultSyntheticExamples = 51200;

TrainingData OpenFiles(const TrainOptions& options) {
  if (options.dataset == "fashion-mnist") return OpenFashionMnist(options.data_dir);
  TrainingData data{.train = OpenNpyDataset(options.data_train, options.label_train)};
  if (!options.data_val.empty()) {
    data.validation = OpenNpyDataset(options.data_val, options.label_val);
  }
  return data;
}

Shape SampleShapeOf(const TrainingData& data, const std::string& image_shape) {
  Shape stored = data.train->sample_shape();
  if (data.validation != nullptr) {
    Require(data.validation->sample_shape() == stored, "the validation samples have shape ",
            data.validation->sample_shape(), ", but the training samples have ", stored);
  }
  if (image_shape.empty()) return stored;
  Shape wanted = Shape::Parse(image_shape);
  RequireUsage(wanted.size() == stored.size(), "--image-shape is ", wanted,
               ", but the samples have shape ", stored,
               "; it can only arrange the same values another way");
  return wanted;
}

Model MakeModel(const TrainOptions& options, const Shape& sample_shape) {
  if (options.network.empty()) return {WithLossHead(LoadSymbol(options.symbol)), sample_shape};
  const Network& network = FindNetwork(options.network);
  const int64_t usual_classes =
      options.dataset == "fashion-mnist" ? kFashionMnistClasses : network.num_classes;
  return {network.build(sample_shape, options.num_classes.value_or(usual_classes)), sample_shape};
}

Problem OpenSyntheticProblem(const TrainOptions& options) {
  const Shape shape = options.image_shape.empty() ? FindNetwork(options.network).sample_shape
                                                  : Shape::Parse(options.image_shape);
  Model model = MakeModel(options, shape);
  TrainingData data =
      MakeSyntheticData({.sample_shape = shape,
                         .num_classes = CountClasses(model),
                         .num_examples = options.num_examples.value_or(kDefaultSyntheticExamples),
                         .seed = options.seed});
  return {std::move(model), std::move(data)};
}

Problem OpenFileProblem(const TrainOptions& options) {
  TrainingData data = OpenFiles(options);
  Model model = MakeModel(options, SampleShapeOf(data, options.image_shape));
  return {std::move(model), std::move(data)};
}

}  // namespace

Problem OpenProblem(const TrainOptions& options) {
  Problem problem = TrainsOnText(options)            ? OpenTextProblem(options)
                    : options.dataset == "synthetic" ? OpenSyntheticProblem(options)
                                                     : OpenFileProblem(options);
  const int64_t classes = CountClasses(problem.model);
  RequireUsage(options.num_classes.value_or(classes) == classes, "--num-classes is ",
               options.num_classes.value_or(0), ", but ", options.symbol, " has ", classes);
  problem.data.train->RequireLabelsBelow(classes);
  if (problem.data.validation != nullptr) problem.data.validation->RequireLabelsBelow(classes);
  return problem;
}

}  // namespace shoal
