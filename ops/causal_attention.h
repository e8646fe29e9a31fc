#pragma once

#include <cmath>

#include <shoal/ops/operator.h>

#include "ops/host_device.h"
#include "ops/settings.h"

namespace shoal {

// The second output, of shape (batch, heads, time), is the logarithm of each softmax's denominator.
// From it Backward computes the weights again, so no matrix of time by time is kept.
struct CausalAttentionParams {
  enum Output { kOutput, kLogSum };

  int64_t num_heads = 0;

  void Describe(Settings& settings) {
    settings.Required("num_heads", num_heads, "The number of heads, which divide the width.");
  }
};

// A sequence is one head of one sample.
struct AttentionSizes {
  AttentionSizes(const CausalAttentionParams& params, const OperatorSetup& setup)
      : batch(setup.outputs[0].shape[0]),
        time(setup.outputs[0].shape[1]),
        width(setup.outputs[0].shape[2]),
        heads(params.num_heads),
        head_size(width / heads),
        scale(1 / std::sqrt(static_cast<float>(head_size))) {}

  SHOAL_HOST_DEVICE int64_t sequences() const { return batch * heads; }
  // Where a token's query starts in the data. Its key is `width` further on, and then its value.
  SHOAL_HOST_DEVICE int64_t QueryAt(int64_t sequence, int64_t token) const {
    return (sequence / heads * time + token) * 3 * width + sequence % heads * head_size;
  }
  SHOAL_HOST_DEVICE int64_t OutputAt(int64_t sequence, int64_t token) const {
    return (sequence / heads * time + token) * width + sequence % heads * head_size;
  }

  int64_t batch;
  int64_t time;
  int64_t width;
  int64_t heads;
  int64_t head_size;
  float scale;
};

}  // namespace shoal
