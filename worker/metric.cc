#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include <shoal/engine/error.h>
#include <shoal/worker/metric.h>

#include "data/convert.h"
#include "engine/text.h"
#include "ops/inference.h"
#include "ops/settings.h"

namespace shoal {
namespace {

// Every metric's value comes from total / count.
struct Sums {
  double total = 0;
  double count = 0;
};

struct HostArray {
  explicit HostArray(const NDArray& array) : shape(array.shape()), values(array.size()) {
    std::vector<std::byte> bytes(array.size_bytes());
    array.CopyToBytes(bytes);
    ConvertElements(array.dtype(), bytes.data(), DType::kFloat32,
                    std::as_writable_bytes(std::span(values)).data(), array.size());
  }

  Shape shape;
  std::vector<float> values;
};

// Predictions with a score for each class along one axis, and a label for each other position.
class ScoredSamples {
 public:
  ScoredSamples(const HostArray& labels, const HostArray& predictions, int64_t axis)
      : labels_(labels.values), scores_(predictions.values) {
    const Shape& shape = predictions.shape;
    const int class_axis = ResolveAxis("axis", axis, shape);
    classes_ = shape[class_axis];
    stride_ = shape.Product(class_axis + 1, shape.ndim());
    Require(classes_ > 0 && size() * classes_ == shape.size(), "predictions of shape ", shape,
            " have their classes on axis ", class_axis, ", and do not fit labels of shape ",
            labels.shape);
  }

  int64_t size() const { return std::ssize(labels_); }
  int64_t classes() const { return classes_; }

  float Score(int64_t sample, int64_t of_class) const {
    return scores_[(sample / stride_ * classes_ + of_class) * stride_ + sample % stride_];
  }

  bool Is(int64_t sample, std::optional<int64_t> label) const {
    return label && labels_[sample] == static_cast<float>(*label);
  }

  int64_t Label(int64_t sample) const {
    const float label = labels_[sample];
    Require(label >= 0 && label < static_cast<float>(classes_), "the label of sample ", sample,
            " is ", label, "; expected 0 to ", classes_ - 1);
    return static_cast<int64_t>(label);
  }

  // Whether fewer than `k` classes come before the label's. Of equal scores the first wins, and a
  // NaN is never right.
  bool IsInTop(int64_t sample, int64_t k) const {
    const int64_t label = Label(sample);
    const float own = Score(sample, label);
    int64_t ahead = 0;
    for (int64_t other = 0; other < classes_; ++other) {
      const float score = Score(sample, other);
      ahead += score > own || (score == own && other < label) ? 1 : 0;
    }
    return ahead < k && !std::isnan(own);
  }

 private:
  const std::vector<float>& labels_;
  const std::vector<float>& scores_;
  int64_t classes_ = 0;
  int64_t stride_ = 0;
};

// The sum of score(sample) over the samples that count.
template <class Score>
Sums SumOver(const ScoredSamples& samples, std::optional<int64_t> ignore_label,
             const Score& score) {
  Sums sums;
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    if (samples.Is(sample, ignore_label)) continue;
    sums.total += score(sample);
    ++sums.count;
  }
  return sums;
}

// Each metric derives from this, and adds `Sums Score(labels, predictions) const`.
struct MeanOfScores {
  void Describe(Settings& /*settings*/) {}
  double Value(Sums sums) const { return sums.count > 0 ? sums.total / sums.count : NAN; }
};

struct ClassScores : MeanOfScores {
  int64_t axis = -1;
  std::optional<int64_t> ignore_label;

  void Describe(Settings& settings) {
    settings.Optional("axis", axis, "The predictions' axis of classes.");
    settings.Optional("ignore_label", ignore_label, "ScoredSamples with this label do not count.");
  }
};

struct TopKAccuracy : ClassScores {
  int64_t top_k = 1;

  void Describe(Settings& settings) {
    ClassScores::Describe(settings);
    settings.Required("top_k", top_k, "How many of the best classes count.");
    Require(top_k >= 1, "top_k is ", top_k, "; expected 1 or more");
  }

  Sums Score(const HostArray& labels, const HostArray& predictions) const {
    const ScoredSamples samples(labels, predictions, axis);
    return SumOver(samples, ignore_label, [&](int64_t i) { return samples.IsInTop(i, top_k); });
  }
};

struct Accuracy : ClassScores {
  Accuracy() { axis = 1; }

  Sums Score(const HostArray& labels, const HostArray& predictions) const {
    if (labels.shape != predictions.shape) {
      const ScoredSamples samples(labels, predictions, axis);
      return SumOver(samples, ignore_label, [&](int64_t i) { return samples.IsInTop(i, 1); });
    }
    // The predictions are classes already.
    HostArray column = predictions;
    column.shape = {predictions.shape.size(), 1};
    return SumOver(ScoredSamples(labels, column, 1), ignore_label, [&](int64_t i) {
      return std::trunc(labels.values[i]) == std::trunc(predictions.values[i]);
    });
  }
};

struct CrossEntropy : ClassScores {
  double eps = 1e-12;

  void Describe(Settings& settings) {
    ClassScores::Describe(settings);
    settings.Optional("eps", eps, "Is added to each probability.");
  }

  Sums Score(const HostArray& labels, const HostArray& predictions) const {
    const ScoredSamples samples(labels, predictions, axis);
    return SumOver(samples, ignore_label,
                   [&](int64_t i) { return -std::log(samples.Score(i, samples.Label(i)) + eps); });
  }
};

struct Perplexity : ClassScores {
  static constexpr double kLeastProbability = 1e-10;

  Sums Score(const HostArray& labels, const HostArray& predictions) const {
    const ScoredSamples samples(labels, predictions, axis);
    return SumOver(samples, ignore_label, [&](int64_t i) {
      return -std::log(std::max<double>(samples.Score(i, samples.Label(i)), kLeastProbability));
    });
  }

  double Value(Sums sums) const { return std::exp(ClassScores::Value(sums)); }
};

// F1 is twice the true positives over that plus the mistakes.
struct F1 {
  enum class Average { kMacro, kMicro };
  Average average = Average::kMacro;

  void Describe(Settings& settings) {
    settings.Choice("average", average, {"macro", "micro"}, "Over batches, or over samples.");
  }

  Sums Score(const HostArray& labels, const HostArray& predictions) const {
    const ScoredSamples samples(labels, predictions, 1);
    Require(samples.classes() == 2, "it needs two classes, but the predictions have shape ",
            predictions.shape);
    Sums sums;
    for (int64_t i = 0; i < samples.size(); ++i) {
      const bool right = samples.IsInTop(i, 1);
      const double hits = right && samples.Label(i) == 1 ? 2 : 0;
      sums.total += hits;
      sums.count += right ? hits : 1;
    }
    return average == Average::kMicro ? sums : Sums{Value(sums), 1};
  }

  double Value(Sums sums) const { return sums.count > 0 ? sums.total / sums.count : 0; }
};

enum class ErrorKind { kAbsolute, kSquare, kRootOfSquare };

// As in MXNet, every batch weighs the same.
template <ErrorKind Kind>
struct MeanError : MeanOfScores {
  Sums Score(const HostArray& labels, const HostArray& predictions) const {
    Require(
        labels.shape.size() == predictions.shape.size() && labels.shape[0] == predictions.shape[0],
        "predictions of shape ", predictions.shape, " do not fit labels of shape ", labels.shape);
    double sum = 0;
    for (size_t i = 0; i < labels.values.size(); ++i) {
      const double error = double{labels.values[i]} - predictions.values[i];
      sum += Kind == ErrorKind::kAbsolute ? std::abs(error) : error * error;
    }
    const double mean = sum / static_cast<double>(labels.values.size());
    return {Kind == ErrorKind::kRootOfSquare ? std::sqrt(mean) : mean, 1};
  }
};

template <class Rule>
class RuleMetric final : public Metric {
 public:
  RuleMetric(std::string name, const Attributes& settings) : name_(std::move(name)) {
    Naming([&] { Settings::Read(settings, rule_); });
  }

  void Update(const NDArray& labels, const NDArray& predictions) override {
    Require(!labels.is_null() && !predictions.is_null(), "metric ", name_, ": got a null array");
    if (labels.size() == 0 && predictions.size() == 0) return;
    const HostArray host_labels(labels);
    const HostArray host_predictions(predictions);
    Naming([&] {
      const Sums batch = rule_.Score(host_labels, host_predictions);
      sums_ = {sums_.total + batch.total, sums_.count + batch.count};
      ++batches_;
    });
  }

  void Reset() override {
    sums_ = {};
    batches_ = 0;
  }

  std::vector<double> sums() const override { return {sums_.total, sums_.count, batches_}; }

  double ValueOf(const std::vector<double>& sums) const override {
    Require(sums.size() == 3, "metric ", name_, ": got ", sums.size(), " sums; expected 3");
    return sums[2] > 0 ? rule_.Value({sums[0], sums[1]}) : NAN;
  }

 private:
  template <class Action>
  void Naming(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      Fail("metric ", name_, ": ", error.what());
    }
  }

  std::string name_;
  Rule rule_;
  Sums sums_;
  double batches_ = 0;
};

template <class Rule>
std::unique_ptr<Metric> MakeRuleMetric(const std::string& name, const Attributes& settings) {
  return std::make_unique<RuleMetric<Rule>>(name, settings);
}

const auto& Makers() {
  static const std::map<std::string, decltype(&MakeRuleMetric<Accuracy>)> makers = {
      {"acc", MakeRuleMetric<Accuracy>},
      {"accuracy", MakeRuleMetric<Accuracy>},
      {"ce", MakeRuleMetric<CrossEntropy>},
      {"cross-entropy", MakeRuleMetric<CrossEntropy>},
      {"f1", MakeRuleMetric<F1>},
      {"mae", MakeRuleMetric<MeanError<ErrorKind::kAbsolute>>},
      {"mse", MakeRuleMetric<MeanError<ErrorKind::kSquare>>},
      {"perplexity", MakeRuleMetric<Perplexity>},
      {"rmse", MakeRuleMetric<MeanError<ErrorKind::kRootOfSquare>>},
      {"top_k_acc", MakeRuleMetric<TopKAccuracy>},
      {"top_k_accuracy", MakeRuleMetric<TopKAccuracy>}};
  return makers;
}

}  // namespace

std::unique_ptr<Metric> Metric::Create(const std::string& name, const Attributes& settings) {
  const auto found = Makers().find(ToLower(name));
  if (found == Makers().end())
    Fail("unknown metric '", name, "'; ", SuggestName(name, ListNames()));
  return found->second(found->first, settings);
}

std::vector<std::string> Metric::ListNames() {
  std::vector<std::string> names;
  for (const auto& [name, make] : Makers()) names.push_back(name);
  return names;
}

}  // namespace shoal
