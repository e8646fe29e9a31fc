#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/storage.h"
#include "net/messages.h"
#include "net/squares.h"
#include "ops/optimizer.h"

namespace shoal::protocol {

// How many runs the key's image has. `optimizer` may be null.
int CountRuns(const KeySpec& key, const Optimizer* optimizer);

// The elements of one chunk, and their optimizer state. Memory is taken at first use.
class ChunkValue {
 public:
  // This chunk's part in a norm.
  struct Question {
    Op op;
    SquareSums part;
  };

  ChunkValue(std::shared_ptr<const KeySpec> key, int64_t size);

  const KeySpec& key() const { return *key_; }
  int64_t size_bytes() const { return size_ * SizeOf(key_->dtype); }

  // Of a push, which the key's compression may make smaller.
  int64_t push_bytes() const;
  // A push as a term of a sum.
  Payload Expand(const Payload& push) const;

  // Each term has size_bytes(), and they are summed in order.
  void ReplaceBySum(std::span<const void* const> terms);
  // These return what the update waits for, or nothing once it is done. The terms must last until
  // then. The first throws unless the key is float32.
  std::optional<Question> StartUpdate(const Optimizer& optimizer,
                                      std::span<const void* const> terms);
  std::optional<Question> ResumeUpdate(const Optimizer& optimizer, Op asked,
                                       const SquareSums& whole);
  void ResetOptimizerState();

  // The present value, not copied. Later changes do not show in it.
  Payload Share() const;

  // `optimizer` may be null. The last needs an image of image_bytes().
  int64_t image_bytes(const Optimizer* optimizer) const;
  Payload MakeImage(const Optimizer* optimizer) const;
  void Restore(const Payload& image);

 private:
  std::optional<Question> BeginUpdate(const Optimizer& optimizer, const double* gradient_squares);
  WeightUpdate PrepareUpdate();

  std::shared_ptr<const KeySpec> key_;
  int64_t size_;
  std::shared_ptr<Storage> value_;
  std::vector<float> states_;
  int64_t steps_ = 0;
  // During an update.
  const float* gradient_ = nullptr;
  std::unique_ptr<Storage> sum_;
};

}  // namespace shoal::protocol
