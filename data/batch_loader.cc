#include "data/batch_loader.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "data/parallel_for.h"
#include "engine/cpu_threads.h"
#include "engine/profiler.h"

namespace shoal {
namespace {

constexpr int64_t kLeastParallelValues = int64_t{1} << 18;

void SortByBucket(const Dataset& dataset, std::vector<uint32_t>& order) {
  std::stable_sort(order.begin(), order.end(), [&](uint32_t left, uint32_t right) {
    return dataset.padded_length(left) < dataset.padded_length(right);
  });
}

// A short batch stays last, where Sharding expects it.
std::vector<uint32_t> ShuffleBatches(const std::vector<uint32_t>& order, int64_t batch_size,
                                     uint64_t seed, int64_t epoch) {
  std::vector<uint32_t> shuffled = order;
  auto next = shuffled.begin();
  // The complement of the seed draws other numbers than those that shuffled the samples.
  for (const int64_t batch : ShuffledOrder(std::ssize(order) / batch_size, ~seed, epoch)) {
    next = std::copy_n(order.begin() + batch * batch_size, batch_size, next);
  }
  return shuffled;
}

int CountReaders(const Dataset& dataset, const Batch& batch) {
  if (dataset.reader_threads() > 0) return dataset.reader_threads();
  return batch.data.size() >= kLeastParallelValues ? CpuThreads() : 1;
}

NDArray FirstRows(const NDArray& flat, int64_t rows, int64_t columns) {
  return flat.Slice(0, rows * columns).Reshape({rows, columns});
}

}  // namespace

BatchLoader::BatchLoader(std::shared_ptr<const Dataset> dataset, const Sharding& sharding,
                         Engine& engine, Context host)
    : dataset_(std::move(dataset)), sharding_(sharding) {
  const int64_t values = max_rows() * dataset_->sample_shape().size();
  for (Batch& slot : ring_) {
    slot.data = NDArray({values}, host, DType::kFloat32, engine);
    slot.labels =
        NDArray({dataset_->has_sequences() ? values : max_rows()}, host, DType::kFloat32, engine);
  }
  if (!dataset_->has_sequences()) return;
  std::vector<uint32_t> order(dataset_->size());
  std::iota(order.begin(), order.end(), 0);
  SortByBucket(*dataset_, order);
  order_ = std::make_shared<std::vector<uint32_t>>(std::move(order));
}

void BatchLoader::Shuffle(uint64_t seed, int64_t epoch) {
  epoch_ = epoch;
  std::vector<uint32_t> order = ShuffledOrder(dataset_->size(), seed, epoch);
  if (dataset_->has_sequences()) {
    SortByBucket(*dataset_, order);
    order = ShuffleBatches(order, sharding_.global_batch_size, seed, epoch);
  }
  order_ = std::make_shared<std::vector<uint32_t>>(std::move(order));
}

int64_t BatchLoader::CountGlobalLabels(int64_t step_in_epoch) const {
  const Range global = sharding_.GlobalBatch(step_in_epoch);
  if (!dataset_->has_sequences()) return global.size();
  int64_t labels = 0;
  for (int64_t i = global.begin; i < global.end; ++i) labels += dataset_->length((*order_)[i]);
  return labels;
}

std::vector<int64_t> BatchLoader::ListSamples(int64_t step_in_epoch) const {
  if (step_in_epoch >= sharding_.steps_per_epoch()) return {};
  const Range part = sharding_.WorkerPart(step_in_epoch);
  std::vector<int64_t> samples(part.size());
  std::iota(samples.begin(), samples.end(),
            sharding_.GlobalBatch(step_in_epoch).begin + part.begin);
  if (order_ == nullptr) return samples;
  for (int64_t& sample : samples) sample = (*order_)[sample];
  return samples;
}

Batch BatchLoader::Load(int64_t step_in_epoch) {
  if (dataset_->has_ids()) {
    return {.samples = ListSamples(step_in_epoch), .next_samples = ListSamples(step_in_epoch + 1)};
  }
  const Range global = sharding_.GlobalBatch(step_in_epoch);
  const Range part = sharding_.WorkerPart(step_in_epoch);
  const Batch& slot = ring_[num_loaded_++ % ring_.size()];
  // A global batch's longest sequences come last.
  const int64_t length =
      dataset_->has_sequences() ? dataset_->padded_length((*order_)[global.end - 1]) : 0;
  const int64_t row_values = length > 0 ? length : dataset_->sample_shape().size();
  const int64_t row_labels = length > 0 ? length : 1;
  Batch batch{.data = FirstRows(slot.data, part.size(), row_values),
              .labels = FirstRows(slot.labels, part.size(), row_labels),
              .first_sample = part.begin,
              .length = length};
  const auto fill = [batch, row_values, row_labels, dataset = dataset_, order = order_,
                     epoch = epoch_, first = global.begin + part.begin](const RunContext&) {
    const Busy busy(Activity::kInput);
    const Span span(SpanKind::kInput, "read batch");
    auto* values = batch.data.data<float>();
    auto* labels = batch.labels.data<float>();
    ForEachInParallel(batch.rows(), CountReaders(*dataset, batch), [&](int64_t row) {
      const int64_t index = order != nullptr ? (*order)[first + row] : first + row;
      dataset->ReadInEpoch(epoch, index, std::span(values + row * row_values, row_values),
                           std::span(labels + row * row_labels, row_labels));
    });
  };
  // The copy lane overlaps with training, but has only the threads that the data set asks for.
  // Beside GPUs, the CPU has nothing else to compute.
  const Lane lane = slot.data.ctx().type == DeviceType::kPinned ? Lane::kCompute : Lane::kCopy;
  slot.data.engine().Push({.writes = {slot.data.var(), slot.labels.var()}, .lane = lane}, fill);
  return batch;
}

}  // namespace shoal
