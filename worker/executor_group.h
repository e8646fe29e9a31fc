#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include <shoal/graph/executor.h>

#include "data/batch_loader.h"
#include "worker/model.h"

namespace shoal {

struct GroupOptions {
  std::vector<Context> contexts;
  BindOptions bind;
  int64_t rows = 0;  // The usual size of a training batch.
  // A device runs its samples in this many parts, one after another, and adds up their gradients.
  int micro_batches = 1;
};

// A copy of a model on each device, with every batch split evenly between them. Each shape of
// batch, such as a bucket of sequences, gets its executor when it is first seen; those of a device
// share weights, gradients and one arena. Apart from that binding, the calls only queue work.
class ExecutorGroup {
 public:
  // `model` must outlive the group.
  ExecutorGroup(const Model& model, const GroupOptions& options, Engine& engine);

  // One for each device. Their weights, gradients and auxiliary states serve every batch.
  std::vector<const Executor*> executors() const;
  // All that are bound so far on one device.
  std::vector<const Executor*> executors_of(int device) const;

  // Both return the first output, with a row for each label, in a host array that the next call
  // overwrites. Train leaves each device with its samples' summed gradients, or with zeros.
  NDArray Train(const Batch& batch, uint64_t seed, int64_t step);
  NDArray Evaluate(const Batch& batch, uint64_t seed);

 private:
  struct Key {
    OpRequest request;  // For the gradients; kNull evaluates.
    int64_t rows;
    int64_t length;

    friend std::strong_ordering operator<=>(const Key&, const Key&) = default;
  };

  struct Device {
    Context ctx;
    std::map<Key, Executor> executors;
    const Executor* first = nullptr;  // Lends its arrays to the others.
    // On a GPU, where the next batch arrives while the last one is in use.
    NDArray uploaded_data;
    NDArray uploaded_labels;
  };

  NDArray Run(OpRequest request, const Batch& batch, RandomPosition position);
  void RunPart(Device& device, OpRequest request, const Batch& part, RandomPosition position,
               const NDArray& output);
  Executor& Bind(Device& device, const Key& key);
  void Feed(Device& device, const Executor& executor, Batch batch) const;
  NDArray ViewOfRoom(NDArray& room, const Shape& shape, Context ctx) const;

  const Model& model_;
  GroupOptions options_;
  Engine& engine_;
  int64_t num_classes_;
  std::vector<Device> devices_;
  NDArray host_output_;
};

}  // namespace shoal
