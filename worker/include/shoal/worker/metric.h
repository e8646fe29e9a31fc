#pragma once

#include <memory>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/ops/attributes.h>

namespace shoal {

// Scores predictions against labels, as MXNet's metric of the same name does. Use it from one
// thread.
class Metric {
 public:
  // Throws for an unknown name or a bad setting.
  static std::unique_ptr<Metric> Create(const std::string& name, const Attributes& settings = {});
  static std::vector<std::string> ListNames();

  virtual ~Metric() = default;

  // Adds a batch, on any device, and blocks for it. If it throws, the metric is as it was.
  virtual void Update(const NDArray& labels, const NDArray& predictions) = 0;
  virtual void Reset() = 0;

  // All that the metric remembers. The sums of equal metrics add up, so a job's value is
  // ValueOf(store.SumOverWorkers(sums())).
  virtual std::vector<double> sums() const = 0;
  // NaN before the first sample.
  virtual double ValueOf(const std::vector<double>& sums) const = 0;
  double Value() const { return ValueOf(sums()); }
};

}  // namespace shoal
