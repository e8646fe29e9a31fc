#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <regex>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "mxnet-cpp/executor.h"

namespace mxnet {
namespace cpp {

// The L2 norm divided by the square root of the size.
inline NDArray _default_monitor_func(const NDArray& x) {
  return detail::Call("norm", {x}) / static_cast<mx_float>(std::sqrt(x.Size()));
}

// In every `interval`th step, takes a statistic of each value, argument and auxiliary state whose
// name matches `pattern`. A step runs from tic to toc. Its executors must live while it is used.
class Monitor {
 public:
  using StatFunc = std::function<NDArray(const NDArray&)>;
  using Stat = std::tuple<int, std::string, NDArray>;  // Step, name and statistic.

  Monitor(int every, std::regex names = std::regex(".*"),
          StatFunc statistic = _default_monitor_func)
      : interval(every), pattern(std::move(names)), stat_func(std::move(statistic)) {
    detail::Require(every > 0, "a Monitor's interval is ", every, "; expected at least 1");
  }

  // With `monitor_all` it sees the inputs of operators too.
  void install(Executor* exe, bool monitor_all = false) {
    exe->monitor_callback_ = [](const char* name, NDArrayHandle handle, void* state) {
      const NDArray value(handle);
      Monitor* monitor = *static_cast<Monitor**>(state);
      if (monitor != nullptr) monitor->Take(name, value);
    };
    exe->monitor_state_ = link_.Open(this);
    exe->monitor_all_ = monitor_all;
    exe->InstallMonitor();
    exes.push_back(exe);
  }

  void tic() {
    if (step % interval != 0) return;
    activated = true;
    stats.clear();
  }

  std::vector<Stat> toc() {
    for (const Executor* exe : exes) {
      if (!activated || exe->symbol_.GetHandle() == nullptr) continue;
      for (const auto& named : exe->arg_dict()) Take(named.first, named.second);
      for (const auto& named : exe->aux_dict()) Take(named.first, named.second);
    }
    activated = false;
    ++step;
    std::vector<Stat> taken;
    taken.swap(stats);
    return taken;
  }

  void toc_print() {
    for (const Stat& stat : toc()) {
      const NDArray& value = std::get<2>(stat);
      LG << "Batch: " << std::get<0>(stat) << ' ' << std::get<1>(stat) << ' '
         << (value.Size() == 1 ? std::to_string(detail::ValuesOf(value)[0]) : detail::Join(value));
    }
  }

 protected:
  int interval;
  std::regex pattern;
  StatFunc stat_func;
  std::vector<Executor*> exes;
  int step = 0;
  bool activated = false;
  std::vector<Stat> stats;

 private:
  // How executors reach the monitor. They may outlive it, and a copy starts without any.
  class Link {
   public:
    Link() = default;
    Link(const Link& /*other*/) {}
    Link& operator=(const Link& /*other*/) { return *this; }
    ~Link() { *monitor_ = nullptr; }

    detail::SharedHandle Open(Monitor* monitor) {
      *monitor_ = monitor;
      return monitor_;
    }

   private:
    std::shared_ptr<Monitor*> monitor_ = std::make_shared<Monitor*>(nullptr);
  };

  void Take(const std::string& name, const NDArray& value) {
    if (!activated || !std::regex_match(name, pattern)) return;
    stats.emplace_back(step, name, stat_func(value));
  }

  Link link_;
};

}  // namespace cpp
}  // namespace mxnet
