#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string_view>

#include "net/payload.h"

// Lossy forms of float32 gradients on their way to a server. docs/protocol.md has the formats.
namespace shoal::protocol {

enum class Codec { kNone, kBfloat16, kFloat16, kTwoBit, kTopK };

// Top-k chooses within blocks of this many elements, so that its choice is the same for any chunks
// that are multiples of it.
constexpr int64_t kTopKBlockElements = int64_t{1} << 14;

struct Compression {
  // "", "none", "bf16", "fp16", "2bit[:THRESHOLD]" or "topk[:SHARE]". Throws for anything else.
  static Compression Parse(std::string_view text);

  // Throws unless the parameter suits the codec.
  void Validate() const;
  int64_t CompressedBytes(int64_t elements) const;

  // Compresses gradient + residual, and leaves in `residual` what was lost, for the next time. A
  // value that is not finite is sent as such, and leaves no residual.
  Payload Compress(std::span<const float> gradient, std::span<float> residual) const;
  // `compressed` has CompressedBytes(values.size()), of any content.
  void Expand(std::span<const std::byte> compressed, std::span<float> values) const;

  friend bool operator==(const Compression&, const Compression&) = default;

  Codec codec = Codec::kNone;
  float parameter = 0;  // 2bit's threshold, or the share of elements that topk sends.
};

// As Parse reads it.
std::ostream& operator<<(std::ostream& out, const Compression& compression);

}  // namespace shoal::protocol
