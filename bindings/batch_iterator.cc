#include "bindings/batch_iterator.h"

#include <algorithm>
#include <utility>

#include <shoal/engine/error.h>

#include "data/dataset.h"
#include "data/parallel_for.h"

namespace shoal::capi {
namespace {

Shape Batched(int64_t rows, const Shape& sample) {
  std::vector<int64_t> dims = {rows};
  dims.insert(dims.end(), sample.dims().begin(), sample.dims().end());
  return Shape(std::move(dims));
}

std::byte* RowOf(const NDArray& array, int64_t row) {
  return array.bytes() + row * (array.size_bytes() / array.shape()[0]);
}

}  // namespace

BatchIterator::BatchIterator(SampleSource source, int64_t batch_size, LastBatch last_batch)
    : source_(std::make_shared<SampleSource>(std::move(source))),
      batch_size_(batch_size),
      last_batch_(last_batch) {
  Require(1 <= batch_size && batch_size < kMaxSamples, "batch_size is ", batch_size,
          "; expected 1 to ", kMaxSamples - 1);
  Require(source_->size <= kMaxSamples, "there are ", source_->size, " samples; the limit is ",
          kMaxSamples);
}

void BatchIterator::BeforeFirst() {
  if (!started_) return;
  const bool rolls_over = last_batch_ == LastBatch::kRollOver && !ahead_ &&
                          source_->size < next_place_ && next_place_ < 2 * source_->size;
  next_place_ = rolls_over ? next_place_ - source_->size : 0;
  ++epoch_;
  started_ = false;
  current_.reset();
}

bool BatchIterator::Next() {
  if (!std::exchange(started_, true)) ahead_ = ReadAhead();
  current_ = std::exchange(ahead_, ReadAhead());
  if (current_ && current_->failure) std::rethrow_exception(current_->failure);
  if (current_) current_->data.WaitToRead();
  return current_.has_value();
}

const BatchIterator::Batch& BatchIterator::batch() const {
  if (!current_) Fail("the iterator is at no batch; call Next, and see that it returns true");
  return *current_;
}

std::optional<BatchIterator::Batch> BatchIterator::ReadAhead() {
  const int64_t size = source_->size;
  const int64_t left = size - next_place_;
  if (left <= 0 || (left < batch_size_ && last_batch_ == LastBatch::kDrop)) return std::nullopt;
  const auto pad = static_cast<int>(std::max<int64_t>(0, batch_size_ - left));
  if (source_->read_batch) return ReadSparse(pad);

  const Shape labels = source_->label_shape == Shape{1}
                           ? Shape{batch_size_}
                           : Batched(batch_size_, source_->label_shape);
  Batch batch{.data = NDArray(Batched(batch_size_, source_->data_shape), {}, source_->data_type),
              .label = NDArray(labels, {}, source_->label_type),
              .ids = std::make_shared<std::vector<uint64_t>>(batch_size_),
              .pad = pad};
  std::vector<std::pair<int64_t, int64_t>> samples(batch_size_);
  for (auto& [epoch, index] : samples) {
    epoch = epoch_ + (next_place_ < size ? 0 : 1);
    index = IndexAt(epoch, next_place_++ % size);
  }
  const auto fill = [batch, samples = std::move(samples), source = source_](const RunContext&) {
    ForEachInParallel(std::ssize(samples), source->threads, [&](int64_t row) {
      (*batch.ids)[row] = source->read(samples[row].first, samples[row].second,
                                       RowOf(batch.data, row), RowOf(batch.label, row));
    });
  };
  batch.data.engine().Push({.writes = {batch.data.var(), batch.label.var()}, .lane = Lane::kCopy},
                           fill);
  return batch;
}

BatchIterator::Batch BatchIterator::ReadSparse(int pad) {
  std::vector<int64_t> indices(batch_size_);
  for (int64_t& index : indices) index = next_place_++ % source_->size;
  Batch batch{.pad = pad};
  try {
    std::tie(batch.data, batch.label) = source_->read_batch(indices);
  } catch (const Error&) {
    batch.failure = std::current_exception();
  }
  batch.ids = std::make_shared<std::vector<uint64_t>>(indices.begin(), indices.end());
  return batch;
}

int64_t BatchIterator::IndexAt(int64_t epoch, int64_t place) {
  if (!source_->order) return place;
  if (std::exchange(ordered_epoch_, epoch) != epoch) order_ = source_->order(epoch);
  return order_[place];
}

}  // namespace shoal::capi
