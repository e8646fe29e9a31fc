#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <shoal/engine/channel.h>
#include <shoal/graph/executor.h>

namespace shoal {

// The symbol's ctx_group tags, front first. If it has none, the groups that it is cut into, each
// named after its first layer.
std::vector<std::string> ListGroups(const Symbol& symbol);

struct SplitOptions {
  std::map<std::string, Place> group_to_ctx;  // For each of ListGroups.
  Channel* channel = nullptr;  // It must outlive the executor. Without one, every rank is 0.
  BindOptions bind;            // Its ctx, shared_exec and group_to_ctx are not used.
};

// What one pass runs on.
struct MicroBatch {
  // One for each of BindInputs::shapes, on any device. The shapes may change from pass to pass, but
  // all workers give the same. The values matter only to a worker whose groups read them.
  ArrayMap inputs;
  RandomPosition position;
};

// A symbol whose groups are on several workers. Every worker binds it alike and makes the same
// calls, which only queue work, and holds only the arrays of its own groups.
class SplitExecutor {
 public:
  // Gets each output on the worker that computes it. Later passes overwrite the array.
  using OutputCallback = std::function<void(size_t micro_batch, size_t output, const NDArray&)>;

  // Allocates zeroed arrays, as Executor::SimpleBind does.
  SplitExecutor(const Symbol& symbol, const BindInputs& inputs, const SplitOptions& options);
  SplitExecutor(SplitExecutor&& other) noexcept;
  SplitExecutor& operator=(SplitExecutor&& other) noexcept;
  ~SplitExecutor();

  // Returns the outputs, with null arrays for those that other workers compute.
  std::vector<NDArray> Forward(const MicroBatch& batch, bool is_train);
  // Once after each Forward. Needs a gradient for each of this worker's outputs that is no loss.
  void Backward(const std::vector<NDArray>& head_gradients = {});

  // Forward, and with `is_train` Backward, for each micro-batch, as a pipeline in
  // one-forward-one-backward order. The gradients add up. To train, every output must be a loss.
  void Pipeline(const std::vector<MicroBatch>& batches, bool is_train,
                const OutputCallback& on_output = {});

  // This worker's weights, their gradients, and its auxiliary states.
  const ArrayMap& arg_dict() const;
  const ArrayMap& grad_dict() const;
  const ArrayMap& aux_dict() const;
  // Of a weight, an auxiliary state or an output.
  Place PlaceOf(const std::string& name) const;

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace shoal
