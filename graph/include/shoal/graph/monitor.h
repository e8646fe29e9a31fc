#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <shoal/graph/executor.h>

namespace shoal {

// Collects a statistic of each value that Executor::SetMonitorCallback shows. A monitored pass
// waits for every operator. Use it from one thread at a time; it may be freed before its executors.
class Monitor {
 public:
  using Statistic = std::function<double(const NDArray&)>;

  struct Reading {
    std::string name;
    double value = 0;
  };

  // The L2 norm divided by the square root of the size. NaN for 16-bit floating-point types.
  static double RootMeanSquare(const NDArray& array);

  explicit Monitor(Statistic statistic = RootMeanSquare);

  // Replaces the executor's callback.
  void Install(Executor& executor, bool monitor_all = false) const;
  // Those since the last call, in the order computed.
  std::vector<Reading> TakeReadings();

 private:
  Statistic statistic_;
  std::shared_ptr<std::vector<Reading>> readings_;
};

}  // namespace shoal
