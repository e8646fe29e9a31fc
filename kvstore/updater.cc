#include <shoal/engine/error.h>
#include <shoal/kvstore/updater.h>

#include "kvstore/backends.h"

namespace shoal {
namespace {

void Check(const Trainable& trainable) {
  const NDArray& weight = trainable.weight;
  const NDArray& gradient = trainable.gradient;
  Require(!weight.is_null() && !gradient.is_null(), "Updater: '", trainable.name, "' has a null ",
          weight.is_null() ? "weight" : "gradient");
  Require(weight.dtype() == DType::kFloat32 && gradient.dtype() == DType::kFloat32 &&
              weight.shape() == gradient.shape(),
          "Updater: '", trainable.name, "' is ", weight.dtype(), " ", weight.shape(),
          " and its gradient ", gradient.dtype(), " ", gradient.shape(),
          "; expected float32 of one shape");
}

}  // namespace

// A local store that adopts the weights updates them where they lie.
Updater::Updater(const OptimizerSpec& optimizer, const std::vector<Trainable>& trainables)
    : store_(MakeStore("local", {})) {
  std::vector<KeyInit> keys;
  for (const Trainable& trainable : trainables) {
    Check(trainable);
    keys.push_back({.key = trainable.name,
                    .value = trainable.weight,
                    .lr_mult = trainable.lr_mult,
                    .wd_mult = trainable.wd_mult,
                    .adopt = true});
    gradients_.push_back({.key = trainable.name, .values = {trainable.gradient}});
  }
  store_->SetOptimizer(optimizer);
  store_->Init(keys);
}

void Updater::Step() { store_->Push(gradients_); }

}  // namespace shoal
