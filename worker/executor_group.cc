#include "worker/executor_group.h"

#include <algorithm>
#include <utility>

#include "kvstore/staging.h"

namespace shoal {

ExecutorGroup::ExecutorGroup(const Model& model, const GroupOptions& options, Engine& engine)
    : model_(model),
      options_(options),
      engine_(engine),
      num_classes_(CountClasses(model)),
      devices_(options.contexts.size()) {
  const int count = static_cast<int>(devices_.size());
  for (int index = 0; index < count; ++index) {
    Device& device = devices_[index];
    device.ctx = options.contexts[index];
    const int64_t share = SplitEvenly(options.rows, count, index).size();
    const int64_t rows = std::max<int64_t>(1, SplitEvenly(share, options.micro_batches, 0).size());
    // The largest bucket comes first, so that the arena never has to grow.
    device.first = &Bind(device, {OpRequest::kWrite, rows, model.max_length()});
  }
}

std::vector<const Executor*> ExecutorGroup::executors() const {
  std::vector<const Executor*> executors;
  executors.reserve(devices_.size());
  for (const Device& device : devices_) executors.push_back(device.first);
  return executors;
}

std::vector<const Executor*> ExecutorGroup::executors_of(int device) const {
  std::vector<const Executor*> executors;
  for (const auto& entry : devices_.at(device).executors) executors.push_back(&entry.second);
  return executors;
}

NDArray ExecutorGroup::Train(const Batch& batch, uint64_t seed, int64_t step) {
  return Run(OpRequest::kWrite, batch, {.seed = seed, .step = static_cast<uint64_t>(step)});
}

NDArray ExecutorGroup::Evaluate(const Batch& batch, uint64_t seed) {
  return Run(OpRequest::kNull, batch, {.seed = seed});
}

NDArray ExecutorGroup::Run(OpRequest request, const Batch& batch, RandomPosition position) {
  const bool trains = request != OpRequest::kNull;
  const NDArray output =
      ViewOfRoom(host_output_, {batch.rows(), batch.labels.shape()[1] * num_classes_},
                 PlaceNear(Context::Cpu(), devices_.front().ctx));
  const int count = static_cast<int>(devices_.size());
  // The devices take turns, so that none waits for the host to queue all of another's parts.
  for (int micro = 0; micro < options_.micro_batches; ++micro) {
    for (int index = 0; index < count; ++index) {
      const Range share = SplitEvenly(batch.rows(), count, index);
      const Range part = SplitEvenly(share.size(), options_.micro_batches, micro);
      const Range rows{share.begin + part.begin, share.begin + part.end};
      if (rows.size() > 0) {
        RunPart(devices_[index], trains && micro > 0 ? OpRequest::kAdd : request, batch.Slice(rows),
                position, output.Slice(rows.begin, rows.end));
      } else if (trains && micro == 0) {
        for (const auto& entry : devices_[index].first->grad_dict()) entry.second.SetZero();
      }
    }
  }
  return output.Reshape({batch.labels.size(), num_classes_});
}

void ExecutorGroup::RunPart(Device& device, OpRequest request, const Batch& part,
                            RandomPosition position, const NDArray& output) {
  const bool trains = request != OpRequest::kNull;
  Executor& executor = Bind(device, {request, part.rows(), part.length});
  Feed(device, executor, part);
  position.first_sample = part.first_sample;
  executor.SetRandomPosition(position);
  executor.Forward(trains);
  executor.outputs().front().CopyTo(output);
  if (trains) executor.Backward();
  executor.ReleaseOutputs();
}

Executor& ExecutorGroup::Bind(Device& device, const Key& key) {
  const auto bound = device.executors.find(key);
  if (bound != device.executors.end()) return bound->second;
  const BindInputs inputs{.shapes = model_.InputShapes(key.rows, key.length),
                          .request = key.request,
                          .frozen = model_.tuning().frozen_weights,
                          .engine = &engine_,
                          .share_inputs = true};
  BindOptions options = options_.bind;
  options.ctx = device.ctx;
  options.shared_exec = device.first;
  // Binding times convolutions, which needs an idle GPU, and frees memory, which can deadlock with
  // a running allreduce.
  if (device.ctx.is_gpu()) engine_.WaitForAll();
  return device.executors.emplace(key, Executor::SimpleBind(model_.symbol(), inputs, options))
      .first->second;
}

void ExecutorGroup::Feed(Device& device, const Executor& executor, Batch batch) const {
  if (device.ctx.is_gpu()) {
    const Batch target{ViewOfRoom(device.uploaded_data, batch.data.shape(), device.ctx),
                       ViewOfRoom(device.uploaded_labels, batch.labels.shape(), device.ctx)};
    QueueCopies({{batch.data, target.data}, {batch.labels, target.labels}});
    batch = target;
  }
  const ArrayMap& arguments = executor.arg_dict();
  std::vector<ArrayCopy> copies = {{batch.data, arguments.at(model_.data_name())}};
  for (const std::string& label : model_.label_names()) {
    copies.push_back({batch.labels, arguments.at(label)});
  }
  QueueCopies(std::move(copies));
}

// The start of `room`, which is replaced if it is too small.
NDArray ExecutorGroup::ViewOfRoom(NDArray& room, const Shape& shape, Context ctx) const {
  if (room.is_null() || room.size() < shape.size()) {
    room = NDArray({std::max<int64_t>(1, shape.size())}, ctx, DType::kFloat32, engine_);
  }
  return room.Slice(0, shape.size()).Reshape(shape);
}

}  // namespace shoal
