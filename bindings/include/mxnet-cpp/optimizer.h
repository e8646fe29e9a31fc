#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "dmlc/strtonum.h"
#include "mxnet-cpp/lr_scheduler.h"
#include "mxnet-cpp/ndarray.h"
#include "mxnet-cpp/op_map.h"

namespace mxnet {
namespace cpp {

// Updates weights in place, and keeps a state for each `index`. The rate "lr" starts at 0.01, and
// the decay "wd", which applies to every weight, at 0.
class Optimizer {
 public:
  explicit Optimizer(unsigned begin_num_update)
      : begin_num_update_(begin_num_update), num_update_(begin_num_update) {}
  virtual ~Optimizer() = default;

  virtual std::string GetType() const = 0;
  virtual void Update(int index, NDArray weight, NDArray grad) = 0;

  template <class T>
  Optimizer* SetParam(const std::string& name, const T& value) {
    params_[name] = detail::ToText(value);
    return this;
  }

  // The schedule starts from "lr" as it is now.
  Optimizer* SetLRScheduler(std::unique_ptr<LRScheduler> scheduler) {
    detail::Require(scheduler != nullptr, "SetLRScheduler got a null pointer");
    scheduler->SetLR(Number("lr"));
    lrScheduler_ = std::move(scheduler);
    return this;
  }

  // A line of key=value for each setting, and for opt_type.
  std::string Serialize() const {
    detail::Settings settings = params_;
    settings.emplace("opt_type", GetType());
    std::string lines;
    for (const auto& setting : settings) {
      lines += (lines.empty() ? "" : "\n") + setting.first + '=' + setting.second;
    }
    return lines;
  }

 protected:
  static OpMap* op_map() {
    static OpMap operators;
    return &operators;
  }

  std::vector<const char*> GetParamKeys_() const { return detail::SettingLists(params_).keys; }
  std::vector<const char*> GetParamValues_() const { return detail::SettingLists(params_).values; }

  // Counts an update of this weight, and returns how many it has had.
  unsigned UpdateCount_(int index) {
    const unsigned count = ++count_.emplace(index, begin_num_update_).first->second;
    num_update_ = std::max(num_update_, count);
    return count;
  }

  float GetLR_(int /*index*/) {
    return lrScheduler_ ? lrScheduler_->GetLR(num_update_) : Number("lr");
  }
  float GetWD_(int /*index*/) { return Number("wd"); }
  virtual void CreateState_(int /*index*/, NDArray /*weight*/) {}

  std::map<std::string, std::string> params_ = {{"lr", "0.01"}, {"wd", "0"}};
  std::map<int, unsigned> count_;
  unsigned begin_num_update_;
  unsigned num_update_;
  std::unique_ptr<LRScheduler> lrScheduler_;

 private:
  friend class detail::BuiltinOptimizer;
  friend class KVStore;

  // Empty if this is code that servers do not have.
  virtual std::string SerializeForServers() const { return ""; }

  float Number(const std::string& name) const {
    float number = 0;
    detail::Require(detail::ReadNumber(params_.at(name), &number), GetType(), ": ", name, " is '",
                    params_.at(name), "'; expected a number");
    return number;
  }
};

using OptimizerCreator = std::function<Optimizer*()>;

class OptimizerRegistry {
 public:
  OptimizerRegistry() = delete;

  // A new optimizer, which the caller deletes, or null for an unknown name.
  static Optimizer* Find(const std::string& name) {
    const auto found = Creators().find(name);
    return found == Creators().end() ? nullptr : found->second();
  }

  static int __REGISTER__(const std::string& name, OptimizerCreator creator) {
    detail::Require(Creators().emplace(name, std::move(creator)).second, "an optimizer named '",
                    name, "' is already registered");
    return 0;
  }

 private:
  static std::map<std::string, OptimizerCreator>& Creators();
};

#define MXNETCPP_REGISTER_OPTIMIZER(Name, OptimizerType) \
  ::mxnet::cpp::OptimizerRegistry::__REGISTER__(#Name, [] { return new OptimizerType(); })

}  // namespace cpp
}  // namespace mxnet

#include "mxnet-cpp/optimizer.hpp"
