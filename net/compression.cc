#include "net/compression.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <ostream>
#include <vector>

#include <shoal/engine/error.h>

#include "engine/half.h"
#include "engine/text.h"

namespace shoal::protocol {
namespace {

struct NamedCodec {
  std::string_view name;
  float default_parameter;  // 0 if it takes none.
};

// In the order of Codec.
constexpr std::array<NamedCodec, 5> kCodecs = {
    {{"none", 0}, {"bf16", 0}, {"fp16", 0}, {"2bit", 0.5F}, {"topk", 0.01F}}};

const NamedCodec& Named(Codec codec) { return kCodecs.at(static_cast<size_t>(codec)); }

float Remainder(float wanted, float sent) { return std::isfinite(wanted) ? wanted - sent : 0; }

template <class Half, Half (*round)(float)>
void CompressToHalves(std::span<const float> gradient, std::span<float> residual, std::byte* out) {
  for (size_t i = 0; i < gradient.size(); ++i) {
    const float wanted = gradient[i] + residual[i];
    const Half sent = round(wanted);
    std::memcpy(out + i * sizeof sent, &sent, sizeof sent);
    residual[i] = Remainder(wanted, ValueOf(sent));
  }
}

template <class Half>
void ExpandHalves(const std::byte* in, std::span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    Half sent{};
    std::memcpy(&sent, in + i * sizeof sent, sizeof sent);
    values[i] = ValueOf(sent);
  }
}

// Codes are made apart from their packing, and without a table, so that both loops vectorise.
void CompressToTwoBits(float threshold, std::span<const float> gradient, std::span<float> residual,
                       std::byte* out) {
  constexpr size_t kRunElements = 1024;
  for (size_t begin = 0; begin < gradient.size(); begin += kRunElements) {
    const size_t size = std::min(kRunElements, gradient.size() - begin);
    std::array<uint8_t, kRunElements> codes{};
    for (size_t i = 0; i < size; ++i) {
      const float wanted = gradient[begin + i] + residual[begin + i];
      const int high = wanted >= threshold;
      const int low = wanted <= -threshold;
      codes[i] = std::isfinite(wanted) ? 3 * high + 2 * low : 1;
      residual[begin + i] = Remainder(wanted, threshold * static_cast<float>(high - low));
    }
    for (size_t i = 0; i < (size + 3) / 4; ++i) {
      out[begin / 4 + i] = static_cast<std::byte>(codes[4 * i] << 6U | codes[4 * i + 1] << 4U |
                                                  codes[4 * i + 2] << 2U | codes[4 * i + 3]);
    }
  }
}

void ExpandTwoBits(float threshold, const std::byte* in, std::span<float> values) {
  // MXNet's codes are 0, 2 and 3. It leaves 1 unused, and would hide a NaN.
  const std::array<float, 4> levels = {0, std::numeric_limits<float>::quiet_NaN(), -threshold,
                                       threshold};
  std::array<std::array<float, 4>, 256> by_byte{};
  for (size_t byte = 0; byte < by_byte.size(); ++byte) {
    for (size_t i = 0; i < 4; ++i) by_byte[byte][i] = levels[byte >> (6 - 2 * i) & 3U];
  }
  const auto expand = [&](size_t byte, size_t count) {
    std::memcpy(&values[4 * byte], by_byte[static_cast<size_t>(in[byte])].data(),
                count * sizeof(float));
  };
  for (size_t byte = 0; byte < values.size() / 4; ++byte) expand(byte, 4);
  if (values.size() % 4 != 0) expand(values.size() / 4, values.size() % 4);
}

constexpr int64_t kTopKEntryBytes = sizeof(uint16_t) + sizeof(float);

int64_t TopKCount(float share, int64_t block_elements) {
  return static_cast<int64_t>(std::ceil(share * static_cast<float>(block_elements)));
}

// Calls `visit` with each block of `values` and the number of its elements that are sent.
void ForTopKBlocks(float share, std::span<float> values,
                   const std::function<void(std::span<float>, int64_t)>& visit) {
  for (int64_t begin = 0; begin < std::ssize(values); begin += kTopKBlockElements) {
    const int64_t size = std::min(kTopKBlockElements, std::ssize(values) - begin);
    visit(values.subspan(begin, size), TopKCount(share, size));
  }
}

// Orders NaN above all else, and equal magnitudes by their place.
uint64_t TopKRank(float value, size_t index) {
  return uint64_t{std::bit_cast<uint32_t>(std::abs(value))} << 16U | (0xFFFF - index);
}

void CompressToTopK(float share, std::span<const float> gradient, std::span<float> residual,
                    std::byte* out) {
  for (size_t i = 0; i < gradient.size(); ++i) residual[i] += gradient[i];
  std::vector<uint64_t> ranks;
  ForTopKBlocks(share, residual, [&](std::span<float> block, int64_t count) {
    ranks.resize(block.size());
    for (size_t i = 0; i < block.size(); ++i) ranks[i] = TopKRank(block[i], i);
    std::nth_element(ranks.begin(), ranks.begin() + count - 1, ranks.end(), std::greater());
    for (const uint64_t rank : std::span(ranks).first(count)) {
      const auto index = static_cast<uint16_t>(~rank);
      std::memcpy(out, &index, sizeof index);
      std::memcpy(out + sizeof index, &block[index], sizeof(float));
      out += kTopKEntryBytes;
      block[index] = 0;
    }
    for (float& left : block) left = Remainder(left, 0);
  });
}

void ExpandTopK(float share, const std::byte* in, std::span<float> values) {
  std::ranges::fill(values, 0.0F);
  ForTopKBlocks(share, values, [&in](std::span<float> block, int64_t count) {
    for (; count > 0; --count, in += kTopKEntryBytes) {
      uint16_t index = 0;
      std::memcpy(&index, in, sizeof index);
      if (index < block.size()) std::memcpy(&block[index], in + sizeof index, sizeof(float));
    }
  });
}

}  // namespace

Compression Compression::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string name = ToLower(Trim(text.substr(0, colon)));
  if (name.empty() && colon == std::string_view::npos) return {};
  const auto* found = std::ranges::find(kCodecs, name, &NamedCodec::name);
  Require(found != kCodecs.end(), "compression '", text,
          "' is not known; use none, bf16, fp16, 2bit[:THRESHOLD] or topk[:SHARE]");
  Compression compression{static_cast<Codec>(found - kCodecs.begin()), found->default_parameter};
  if (colon != std::string_view::npos) {
    const std::optional<float> given = ParseNumber<float>(Trim(text.substr(colon + 1)));
    Require(given.has_value(), "compression '", text, "' needs a number after the colon");
    compression.parameter = *given;
  }
  compression.Validate();
  return compression;
}

void Compression::Validate() const {
  if (codec == Codec::kTwoBit) {
    Require(parameter > 0 && std::isfinite(parameter), "compression 2bit has the threshold ",
            parameter, "; expected a finite number above 0");
  } else if (codec == Codec::kTopK) {
    Require(parameter > 0 && parameter <= 0.5F, "compression topk has the share ", parameter,
            "; expected above 0 and at most 0.5, such as 0.01");
  } else {
    Require(parameter == 0, "compression ", Named(codec).name, " takes no number");
  }
}

int64_t Compression::CompressedBytes(int64_t elements) const {
  switch (codec) {
    case Codec::kNone:
      break;
    case Codec::kBfloat16:
    case Codec::kFloat16:
      return 2 * elements;
    case Codec::kTwoBit:
      return (elements + 3) / 4;
    case Codec::kTopK:
      return kTopKEntryBytes *
             (elements / kTopKBlockElements * TopKCount(parameter, kTopKBlockElements) +
              TopKCount(parameter, elements % kTopKBlockElements));
  }
  return elements * int64_t{sizeof(float)};
}

Payload Compression::Compress(std::span<const float> gradient, std::span<float> residual) const {
  if (codec == Codec::kNone) return Payload::CopyOf(std::as_bytes(gradient));
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(CompressedBytes(std::ssize(gradient)));
  if (codec == Codec::kBfloat16) {
    CompressToHalves<Bfloat16, NearestBfloat16>(gradient, residual, bytes->data());
  } else if (codec == Codec::kFloat16) {
    CompressToHalves<Float16, NearestFloat16>(gradient, residual, bytes->data());
  } else if (codec == Codec::kTwoBit) {
    CompressToTwoBits(parameter, gradient, residual, bytes->data());
  } else {
    CompressToTopK(parameter, gradient, residual, bytes->data());
  }
  return {bytes, *bytes};
}

void Compression::Expand(std::span<const std::byte> compressed, std::span<float> values) const {
  switch (codec) {
    case Codec::kNone:
      std::ranges::copy(compressed, std::as_writable_bytes(values).begin());
      return;
    case Codec::kBfloat16:
      return ExpandHalves<Bfloat16>(compressed.data(), values);
    case Codec::kFloat16:
      return ExpandHalves<Float16>(compressed.data(), values);
    case Codec::kTwoBit:
      return ExpandTwoBits(parameter, compressed.data(), values);
    case Codec::kTopK:
      return ExpandTopK(parameter, compressed.data(), values);
  }
}

std::ostream& operator<<(std::ostream& out, const Compression& compression) {
  out << Named(compression.codec).name;
  return compression.parameter == 0 ? out : out << ':' << compression.parameter;
}

}  // namespace shoal::protocol
