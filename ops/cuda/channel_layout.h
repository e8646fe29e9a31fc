#pragma once

#include <cstdint>

namespace shoal::gpu {

// A tensor as (outer, channels, rows). With the channels innermost, `rows` is 1.
struct ChannelLayout {
  constexpr int64_t values_per_channel() const { return outer * rows; }

  // The offset of a channel's n-th value.
  constexpr int64_t Offset(int64_t channel, int64_t n) const {
    return rows == 1 ? n * channels + channel : (n / rows * channels + channel) * rows + n % rows;
  }

  // How many channels lie side by side.
  int64_t lanes() const { return rows == 1 ? channels : 1; }

  // What SumChannels needs on this GPU.
  int64_t SumWorkspaceBytes(int device) const;

  int64_t outer;
  int64_t channels;
  int64_t rows;
};

}  // namespace shoal::gpu
