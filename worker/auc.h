#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace shoal {

// The area under the ROC curve, from counts that add up over batches and workers. Probabilities
// whose logits share a bin of 1/2048 count as equal.
class AucCounts {
 public:
  void Add(float probability, bool is_positive) {
    const double logit = std::log(probability) - std::log1p(-double{probability});
    if (std::isnan(logit)) return;
    const double bin = std::clamp(logit * kBinsPerUnit + kBins / 2.0, 0.0, kBins - 1.0);
    ++counts_[2 * static_cast<size_t>(bin) + (is_positive ? 1 : 0)];
  }

  const std::vector<double>& counts() const { return counts_; }

  // NaN unless there are samples of both classes.
  static double AreaOf(const std::vector<double>& counts) {
    double negatives = 0;
    double positives = 0;
    double area = 0;
    for (size_t i = 0; i < counts.size(); i += 2) {
      area += counts[i + 1] * (negatives + counts[i] / 2);
      negatives += counts[i];
      positives += counts[i + 1];
    }
    return area / (negatives * positives);
  }

 private:
  static constexpr size_t kBins = 65536;
  static constexpr double kBinsPerUnit = 2048;

  std::vector<double> counts_ = std::vector<double>(2 * kBins);
};

}  // namespace shoal
