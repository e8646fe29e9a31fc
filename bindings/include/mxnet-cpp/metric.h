#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "mxnet-cpp/ndarray.h"

namespace mxnet {
namespace cpp {

// A mean over what Update has seen since Reset. Update blocks.
class EvalMetric {
 public:
  explicit EvalMetric(const std::string& metric_name, int count = 0)
      : name(metric_name), num(count) {}
  virtual ~EvalMetric() = default;

  virtual void Update(NDArray labels, NDArray preds) = 0;
  float Get() const { return sum_metric / num_inst; }

  void Reset() {
    sum_metric = 0;
    num_inst = 0;
  }

 protected:
  // Requires as many labels as predictions, and if `strict` the same shape.
  static void CheckLabelShapes(const NDArray& labels, const NDArray& preds, bool strict = false) {
    detail::Require(strict ? labels.GetShape() == preds.GetShape() : labels.Size() == preds.Size(),
                    "labels of shape ", Shape(labels.GetShape()),
                    " do not fit predictions of shape ", Shape(preds.GetShape()));
  }

  std::string name;
  int num;
  float sum_metric = 0;
  int num_inst = 0;
};

namespace detail {

// Of predictions with a row of classes for each label.
class ClassMetric : public EvalMetric {
 public:
  void Update(NDArray labels, NDArray preds) override {
    const Shape shape(preds.GetShape());
    const size_t rows = labels.Size();
    Require(shape.ndim() >= 2 && shape[0] == rows && rows * shape[1] == shape.Size(), name,
            ": labels of shape ", Shape(labels.GetShape()), " do not fit predictions of shape ",
            shape, "; expected a row of classes for each label");
    const std::vector<mx_float> truth = ValuesOf(labels);
    const std::vector<mx_float> scores = ValuesOf(preds);
    double sum = 0;
    for (size_t row = 0; row < rows; ++row) {
      sum += Score(row, truth[row], &scores[row * shape[1]], shape[1]);
    }
    sum_metric += static_cast<float>(sum);
    num_inst += static_cast<int>(rows);
  }

 protected:
  using EvalMetric::EvalMetric;

 private:
  virtual double Score(size_t row, mx_float label, const mx_float* scores,
                       size_t classes) const = 0;
};

// A function of each batch's mean absolute or squared error.
class ErrorMetric : public EvalMetric {
 public:
  void Update(NDArray labels, NDArray preds) override {
    CheckLabelShapes(labels, preds);
    const std::vector<mx_float> truth = ValuesOf(labels);
    const std::vector<mx_float> guesses = ValuesOf(preds);
    double sum = 0;
    for (size_t i = 0; i < truth.size(); ++i) {
      const double error = std::abs(guesses[i] - truth[i]);
      sum += squared_ ? error * error : error;
    }
    sum_metric += static_cast<float>(OfMean(sum / truth.size()));
    ++num_inst;
  }

 protected:
  ErrorMetric(const char* metric_name, bool squared) : EvalMetric(metric_name), squared_(squared) {}

 private:
  virtual double OfMean(double mean) const { return mean; }

  bool squared_;
};

}  // namespace detail

class Accuracy : public detail::ClassMetric {
 public:
  Accuracy() : ClassMetric("accuracy") {}

 private:
  double Score(size_t /*row*/, mx_float label, const mx_float* scores,
               size_t classes) const override {
    return static_cast<mx_float>(std::max_element(scores, scores + classes) - scores) == label;
  }
};

class LogLoss : public detail::ClassMetric {
 public:
  LogLoss() : ClassMetric("logloss") {}

 private:
  double Score(size_t row, mx_float label, const mx_float* scores, size_t classes) const override {
    detail::Require(label >= 0 && label < classes, "logloss: the label of row ", row, " is ", label,
                    ", but there are ", classes, " classes");
    return -std::log(std::max(scores[static_cast<size_t>(label)], 1e-15f));
  }
};

class MAE : public detail::ErrorMetric {
 public:
  MAE() : ErrorMetric("mae", /*squared=*/false) {}
};

class MSE : public detail::ErrorMetric {
 public:
  MSE() : ErrorMetric("mse", /*squared=*/true) {}
};

class RMSE : public detail::ErrorMetric {
 public:
  RMSE() : ErrorMetric("rmse", /*squared=*/true) {}

 private:
  double OfMean(double mean) const override { return std::sqrt(mean); }
};

// As in MXNet, the peak of 255 is not squared, and a batch without error counts as 99.
class PSNR : public detail::ErrorMetric {
 public:
  PSNR() : ErrorMetric("psnr", /*squared=*/true) {}

 private:
  double OfMean(double mean) const override { return mean > 0 ? 10 * std::log10(255 / mean) : 99; }
};

}  // namespace cpp
}  // namespace mxnet
