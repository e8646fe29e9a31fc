#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>

#include <shoal/graph/executor.h>

#include "worker/click_networks.h"

namespace shoal {

// One device's samples of a step, on the host. There may be none.
struct ClickFeed {
  // It parses the samples, on the calling thread.
  ClickFeed(const ClickDataset& dataset, std::span<const int64_t> indices, const ClickSpec& spec,
            Engine& engine);

  int64_t samples() const { return labels.size(); }

  NDArray ids;
  NDArray rows;  // For the caller to fill with the rows of `ids`.
  NDArray labels;
  ArrayMap inputs;  // By the network's names, with the rows and the labels.
};

// A click model's dense part on one device. Batches differ in their numbers of ids, so it binds
// executors for capacities that double, which share their weights and one arena.
class ClickDevice {
 public:
  // `model` must outlive it.
  ClickDevice(const Model& model, const ClickSpec& spec, const BindOptions& options,
              Engine& engine);

  const BindArrays& weights() const { return weights_; }

  struct Result {
    NDArray probabilities;  // On the host.
    NDArray row_gradients;  // For the feed's ids. The next call may overwrite them.
  };
  // Only queues work, unless it has to bind. Training leaves the weights' summed gradients.
  Result Run(const ClickFeed& feed, bool trains);

 private:
  Executor& Bind(int64_t samples, int64_t capacity, bool trains);

  const Model& model_;
  ClickSpec spec_;
  BindOptions options_;
  Engine& engine_;
  BindArrays weights_;
  std::map<std::tuple<int64_t, int64_t, bool>, Executor> executors_;
};

}  // namespace shoal
