#include "worker/click_device.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "engine/copies.h"
#include "engine/indices.h"
#include "worker/weights.h"

namespace shoal {
namespace {

constexpr uint64_t kLeastCapacity = 64;

// Moves each sample's first values to the result, and leaves it with the other ids.
std::vector<float> TakeNumbers(SparseSamples& samples, const ClickLayout& layout) {
  std::vector<float> numbers;
  std::vector<uint64_t> categories;
  for (size_t i = 0; i < samples.ids.size(); ++i) {
    std::cmp_less(i % layout.columns(), layout.numbers) ? numbers.push_back(samples.values[i])
                                                        : categories.push_back(samples.ids[i]);
  }
  samples.ids = std::move(categories);
  return numbers;
}

}  // namespace

ClickFeed::ClickFeed(const ClickDataset& dataset, std::span<const int64_t> indices,
                     const ClickSpec& spec, Engine& engine) {
  ClickBatch batch = dataset.ReadBatch(indices);
  if (!spec.has_fields) {
    inputs[kOffsetsInput] = HostVector(batch.samples.offsets, engine);
    inputs[kScalesInput] = HostVector(batch.samples.values, engine);
  } else if (spec.layout.numbers > 0) {
    inputs[kNumbersInput] = HostVector(TakeNumbers(batch.samples, spec.layout), engine);
  }
  ids =
      HostVector(std::vector<int64_t>(batch.samples.ids.begin(), batch.samples.ids.end()), engine);
  inputs[kRowsInput] = rows =
      NDArray({ids.size(), spec.width}, Context::Cpu(), DType::kFloat32, engine);
  inputs[kLabelsInput] = labels = HostVector(batch.labels, engine);
}

ClickDevice::ClickDevice(const Model& model, const ClickSpec& spec, const BindOptions& options,
                         Engine& engine)
    : model_(model), spec_(spec), options_(options), engine_(engine) {
  for (const auto& [name, shape, dtype] : DescribeWeights(model)) {
    weights_.arguments[name] = NDArray(shape, options.ctx, dtype, engine);
    weights_.gradients[name] = NDArray(shape, options.ctx, dtype, engine);
  }
}

Executor& ClickDevice::Bind(int64_t samples, int64_t capacity, bool trains) {
  const std::tuple key(samples, capacity, trains);
  if (const auto bound = executors_.find(key); bound != executors_.end()) return bound->second;
  BindArrays arrays = trains ? weights_ : BindArrays{.arguments = weights_.arguments};
  for (const auto& [name, shape] : model_.InputShapes(samples, capacity)) {
    const DType dtype =
        name == kPlacesInput || name == kOffsetsInput ? DType::kInt64 : DType::kFloat32;
    const NDArray& input = arrays.arguments[name] = NDArray(shape, options_.ctx, dtype, engine_);
    if (trains && name == kRowsInput)
      arrays.gradients[name] = NDArray(shape, options_.ctx, dtype, engine_);
    input.SetZero();
    if (name != kPlacesInput) continue;
    std::vector<int64_t> places(capacity);
    std::iota(places.begin(), places.end(), 0);
    HostVector(places, engine_).CopyTo(input);
  }
  BindOptions options = options_;
  if (!executors_.empty()) options.shared_exec = &executors_.begin()->second;
  // Binding frees memory, which can deadlock with a running allreduce.
  if (options.ctx.is_gpu()) engine_.WaitForAll();
  return executors_.try_emplace(key, model_.symbol(), std::move(arrays), options).first->second;
}

ClickDevice::Result ClickDevice::Run(const ClickFeed& feed, bool trains) {
  Result result{NDArray({feed.samples()}, Context::Cpu(), DType::kFloat32, engine_), feed.rows};
  if (feed.samples() == 0) {
    for (const auto& [name, gradient] : trains ? weights_.gradients : ArrayMap())
      gradient.SetZero();
    return result;
  }
  const int64_t count = feed.ids.size();
  const auto rounded =
      static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(count, kLeastCapacity)));
  Executor& executor = Bind(feed.samples(), spec_.has_fields ? count : rounded, trains);
  std::vector<ArrayCopy> copies;
  for (const auto& [name, values] : feed.inputs) {
    const NDArray& input = executor.arg_dict().at(name);
    if (values.size() > 0)
      copies.push_back({values, input.Reshape({input.size()}).Slice(0, values.size())});
  }
  QueueCopies(std::move(copies));
  executor.Forward(trains);
  executor.outputs().front().CopyTo(result.probabilities);
  if (trains) {
    executor.Backward();
    result.row_gradients = executor.grad_dict().at(kRowsInput).Slice(0, count);
  }
  executor.ReleaseOutputs();
  return result;
}

}  // namespace shoal
