#pragma once

#include <memory>
#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

namespace shoal {

// A weight and its gradient: float32, of one shape, on any devices.
struct Trainable {
  std::string name;
  NDArray weight;
  NDArray gradient;
  float lr_mult = 1;
  float wd_mult = 1;
};

// Updates arrays in place by an optimizer, whose states it keeps. Use it from one thread.
class Updater {
 public:
  // Throws for a bad optimizer, a name given twice, or a gradient that does not fit its weight.
  Updater(const OptimizerSpec& optimizer, const std::vector<Trainable>& trainables);

  // Queues one step with what the gradients hold then. A failure surfaces at a wait on a weight.
  void Step();

 private:
  std::unique_ptr<KVStore> store_;
  std::vector<KeyArrays> gradients_;
};

}  // namespace shoal
