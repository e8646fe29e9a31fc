#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/staging.h"
#include "net/messages.h"
#include "ops/optimizer.h"

namespace shoal {

// Values in this process, each on one device, with their optimizer's states. Most calls only queue
// work. A copy of a table shares its arrays, until Move gives it others.
class ValueTable {
 public:
  // The key gets the next number, and stays where `key.value` is.
  void Add(const KeyInit& key);
  const NDArray& value(int64_t key) const { return entries_[key].value; }
  // For a key that no optimizer has updated yet.
  void Move(int64_t key, Context ctx);

  // These block. net/messages.h describes images, and `target` is one's bytes on the host.
  void ReadImage(int64_t key, const NDArray& target) const;
  void WriteImage(int64_t key, std::span<const std::byte> image);

  // SetOptimizer starts every state afresh, and AdjustOptimizer keeps them.
  void UseOptimizer(std::shared_ptr<const Optimizer> optimizer, protocol::CallKind kind);

  // For a table that holds part of a model. `gather` gets each device's sum of squared gradients,
  // and returns the arrays that add up to the whole model's.
  using GatherSquares = std::function<std::vector<NDArray>(const std::vector<NDArray>&)>;
  void ShareNorms(GatherSquares gather) { gather_squares_ = std::move(gather); }

  // Pushes and pulls, with arrays on any device. Each device updates all its keys in one task, so
  // a GPU needs one launch. The task also updates the `orders` of its keys, unless that is empty.
  // To clip by global norm, each device first measures its gradients in a task of its own.
  void Queue(std::vector<KeyWork> all, const std::vector<Var>& orders);

 private:
  struct State {
    NDArray values;
    int64_t steps = 0;  // Only tasks touch it.
  };

  struct Entry {
    NDArray value;
    float lr_mult = 1;
    float wd_mult = 1;
    bool optimize = true;
    std::shared_ptr<State> state;  // Null until the first update.
  };

  struct Step {
    Entry entry;
    KeyWork work;
    NDArray sum;  // Null if the values need no place of their own to be summed in.
    bool updates = false;
  };

  // A device's memory for norms, as float64.
  struct NormArrays {
    NDArray scratch;
    NDArray own_squares;  // Of its gradients.
    NDArray all_squares;
    std::map<size_t, NDArray> fetched;  // The squares that others have measured.
  };

  // One device's part in a call.
  struct Share {
    Task task;
    std::vector<Step> steps;
    // These are null or empty unless the optimizer needs them.
    NDArray scratch;
    std::vector<NDArray> squares_by_device;
    NDArray all_squares;
  };

  Step Prepare(KeyWork work, Task& task);
  void PrepareNorms(std::map<Context, Share>& shares);
  static void QueueMeasurement(Share& share, const NDArray& own_squares);
  void ExchangeSquares(const std::vector<Share*>& shares);
  static WeightUpdate UpdateOf(const Step& step);
  static void Run(const RunContext& run, const Optimizer* optimizer, const Share& share);

  std::vector<Entry> entries_;
  std::shared_ptr<const Optimizer> optimizer_;
  GatherSquares gather_squares_;
  Staging staging_;
  std::map<Context, NormArrays> norms_;
};

}  // namespace shoal
