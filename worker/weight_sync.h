#pragma once

#include <vector>

#include <shoal/graph/executor.h>
#include <shoal/kvstore/kvstore.h>

#include "worker/model.h"

namespace shoal {

// Keeps the weights of every device of every worker the same, through any kind of KVStore. Every
// worker makes the same calls.
class WeightSync {
 public:
  // Blocks for the other workers. `copies` has the weights of each of this worker's devices, which
  // are those of one of `replicas`. All get the first replica's values, except that frozen
  // ones are this worker's first device's.
  WeightSync(const Model& model, const std::vector<BindArrays>& copies, int replicas,
             const OptimizerSpec& optimizer, KVStore& store);

  // Queues one update from their gradients.
  void Update() { store_.PushPull(weights_); }

  // Queues the store's weights for every device.
  void Pull() { store_.Pull(weights_); }

  // Blocks. Gives every device the same model: asynchronous workers have seen different weights,
  // and each device gathers its own statistics, of which all get the job's mean.
  void Settle();

 private:
  KVStore& store_;
  int replicas_;
  std::vector<KeyArrays> weights_;
  std::vector<KeyArrays> aux_states_;
};

}  // namespace shoal
