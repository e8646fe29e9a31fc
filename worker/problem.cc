#include "worker/problem.h"

#include <utility>

#include "worker/flags.h"
#include "worker/networks.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

// Common batch sizes divide it, so a benchmark meets no short batch.
constexpr int64_t kDefaultSyntheticExamples = 51200;

TrainingData OpenFiles(const TrainOptions& options) {
  if (options.dataset == "fashion-mnist") return OpenFashionMnist(options.data_dir);
  return TrainsOnImages(options) ? OpenImages(options) : OpenColumns(options);
}

Shape SampleShapeOf(const TrainingData& data, const TrainOptions& options) {
  Shape stored = data.train->sample_shape();
  if (data.validation != nullptr) {
    Require(data.validation->sample_shape() == stored, "the validation samples have shape ",
            data.validation->sample_shape(), ", but the training samples have ", stored);
  }
  if (options.image_shape.empty()) {
    // A row of 784 pixels is the image that lenet is made for.
    const bool is_flat = stored.ndim() == 1 && !options.network.empty();
    const Shape usual = is_flat ? FindNetwork(options.network).sample_shape : stored;
    return usual.size() == stored.size() ? usual : stored;
  }
  return ArrangeSample(stored, options.image_shape);
}

Model MakeModel(const TrainOptions& options, const Shape& sample_shape,
                const Dataset* train = nullptr) {
  std::optional<int64_t> classes = options.num_classes;
  if (!classes && options.dataset == "fashion-mnist") classes = kFashionMnistClasses;
  const bool builds_head =
      !options.network.empty() || !options.fine_tuning.layer_before_fullc.empty();
  if (!classes && builds_head && train != nullptr) {
    if (const int64_t counted = train->CountClasses(); counted > 0) classes = counted;
  }
  if (options.network.empty()) {
    return MakeClassifier(LoadSymbol(options.symbol), sample_shape, options.fine_tuning, classes);
  }
  const Network& network = FindNetwork(options.network);
  return MakeClassifier(network.build(sample_shape, classes.value_or(network.num_classes)),
                        sample_shape, options.fine_tuning, classes);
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
  Model model = MakeModel(options, SampleShapeOf(data, options), data.train.get());
  return {std::move(model), std::move(data)};
}

}  // namespace

Problem OpenProblem(const TrainOptions& options) {
  if (TrainsOnClicks(options)) return OpenClickProblem(options);
  Problem problem = TrainsOnText(options)            ? OpenTextProblem(options)
                    : options.dataset == "synthetic" ? OpenSyntheticProblem(options)
                                                     : OpenFileProblem(options);
  const int64_t classes = CountClasses(problem.model);
  RequireUsage(options.num_classes.value_or(classes) == classes, "--num-classes is ",
               options.num_classes.value_or(0), ", but ", options.symbol, " has ", classes,
               "; --layer-before-fullc gives it a new head");
  problem.data.train->RequireLabelsBelow(classes);
  if (problem.data.validation != nullptr) problem.data.validation->RequireLabelsBelow(classes);
  return problem;
}

}  // namespace shoal
