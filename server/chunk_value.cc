#include "server/chunk_value.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <shoal/engine/error.h>

#include "net/pooled_payload.h"
#include "ops/sum.h"

namespace shoal::protocol {

// So that one server and a store in one process sum squares in the same order.
static_assert(Tuning{}.chunk_bytes == Optimizer::kPieceElements * sizeof(float));

int CountRuns(const KeySpec& key, const Optimizer* optimizer) {
  return 1 + (optimizer != nullptr && key.is_trained() ? optimizer->num_states() : 0);
}

ChunkValue::ChunkValue(std::shared_ptr<const KeySpec> key, int64_t size)
    : key_(std::move(key)), size_(size) {}

int64_t ChunkValue::push_bytes() const {
  const Compression& compression = key_->compression;
  return compression.codec == Codec::kNone ? size_bytes() : compression.CompressedBytes(size_);
}

Payload ChunkValue::Expand(const Payload& push) const {
  if (key_->compression.codec == Codec::kNone) return push;
  return PooledPayload(size_bytes(), [&](std::byte* term) {
    key_->compression.Expand(push.bytes,
                             {reinterpret_cast<float*>(term), static_cast<size_t>(size_)});
  });
}

void ChunkValue::ReplaceBySum(std::span<const void* const> terms) {
  if (value_.use_count() != 1) value_ = std::make_shared<Storage>(Context::Cpu(), size_bytes());
  SumInOrder({}, key_->dtype, size_, terms, value_->data());
}

std::optional<ChunkValue::Question> ChunkValue::StartUpdate(const Optimizer& optimizer,
                                                            std::span<const void* const> terms) {
  Require(key_->dtype == DType::kFloat32, "key '", key_->name, "' holds ", key_->dtype,
          ", and optimizers update only float32");
  const void* gradient = terms[0];
  if (terms.size() > 1) {
    // The pool gives back the last block, which is still in cache.
    sum_ = std::make_unique<Storage>(Context::Cpu(), size_bytes());
    SumInOrder({}, key_->dtype, size_, terms, sum_->data());
    gradient = sum_->data();
  }
  gradient_ = static_cast<const float*>(gradient);
  states_.resize(optimizer.num_states() * size_);
  ++steps_;
  if (!optimizer.needs_global_norm()) return BeginUpdate(optimizer, nullptr);
  const WeightUpdate update{.gradient = gradient_, .size = size_};
  std::vector<Squares> scratch(Optimizer::ScratchSize(size_));
  double squares = 0;
  Optimizer::MeasureGradients({}, {&update, 1}, scratch.data(), &squares);
  return Question{Op::kGradientSquares, {squares, 0}};
}

std::optional<ChunkValue::Question> ChunkValue::ResumeUpdate(const Optimizer& optimizer, Op asked,
                                                             const SquareSums& whole) {
  if (asked == Op::kGradientSquares) return BeginUpdate(optimizer, whole.data());
  const WeightUpdate update = PrepareUpdate();
  const Squares tensor{whole[0], whole[1]};
  optimizer.FinishUpdate({}, {&update, 1}, &tensor);
  sum_.reset();
  return std::nullopt;
}

std::optional<ChunkValue::Question> ChunkValue::BeginUpdate(const Optimizer& optimizer,
                                                            const double* gradient_squares) {
  const WeightUpdate update = PrepareUpdate();
  if (!optimizer.needs_tensor_norms()) {
    optimizer.Update({}, {&update, 1}, gradient_squares);
    sum_.reset();
    return std::nullopt;
  }
  std::vector<Squares> scratch(Optimizer::ScratchSize(size_));
  optimizer.BeginUpdate({}, {&update, 1}, gradient_squares, scratch.data());
  return Question{Op::kTensorSquares, {scratch[0].values, scratch[0].step}};
}

WeightUpdate ChunkValue::PrepareUpdate() {
  if (value_.use_count() != 1) {
    // A reply that has not been released still shows the old value.
    const Payload old = Share();
    value_ = std::make_shared<Storage>(Context::Cpu(), size_bytes());
    std::memcpy(value_->data(), old.bytes.data(), old.size());
  }
  return {.weight = reinterpret_cast<float*>(value_->data()),
          .gradient = gradient_,
          .states = states_.data(),
          .size = size_,
          .step = steps_,
          .lr_mult = key_->lr_mult,
          .wd_mult = key_->wd_mult};
}

void ChunkValue::ResetOptimizerState() {
  states_.clear();
  steps_ = 0;
}

Payload ChunkValue::Share() const {
  return {value_, {value_->data(), static_cast<size_t>(size_bytes())}};
}

int64_t ChunkValue::image_bytes(const Optimizer* optimizer) const {
  return ImageBytes(size_bytes(), CountRuns(*key_, optimizer));
}

Payload ChunkValue::MakeImage(const Optimizer* optimizer) const {
  const int64_t bytes = image_bytes(optimizer);
  return PooledPayload(bytes, [&](std::byte* image) {
    std::memcpy(image, &steps_, kImageHeaderBytes);
    std::byte* rest = std::copy_n(value_->data(), size_bytes(), image + kImageHeaderBytes);
    rest = std::ranges::copy(std::as_bytes(std::span(states_)), rest).out;
    std::fill(rest, image + bytes, std::byte{0});  // There are no states before the first update.
  });
}

void ChunkValue::Restore(const Payload& image) {
  std::memcpy(&steps_, image.bytes.data(), kImageHeaderBytes);
  Require(0 <= steps_ && steps_ < kAnyStaleness, "key '", key_->name, "' cannot have had ", steps_,
          " updates");
  value_ = std::make_shared<Storage>(Context::Cpu(), size_bytes());
  std::ranges::copy(image.bytes.subspan(kImageHeaderBytes, size_bytes()), value_->data());
  const std::span<const std::byte> states = image.bytes.subspan(ImageBytes(size_bytes(), 1));
  states_.resize(states.size() / sizeof(float));
  std::ranges::copy(states, reinterpret_cast<std::byte*>(states_.data()));
}

}  // namespace shoal::protocol
