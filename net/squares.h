#pragma once

#include <array>
#include <cstring>
#include <limits>

#include "net/messages.h"

namespace shoal::protocol {

using SquareSums = std::array<double, 2>;
static_assert(sizeof(SquareSums) == kSquaresBytes);

// A round waits for these few bytes, so they pass everything that is queued.
inline Item SquaresItem(Op op, int64_t chunk, int64_t round, const SquareSums& sums) {
  return {.op = op,
          .chunk = chunk,
          .round = round,
          .priority = std::numeric_limits<int>::max(),
          .payload = Payload::CopyOf(std::as_bytes(std::span(sums)))};
}

// For an item that HasSquares. Decode has checked its length.
inline SquareSums SquaresOf(const Item& item) {
  SquareSums sums{};
  std::memcpy(sums.data(), item.payload.bytes.data(), sizeof sums);
  return sums;
}

}  // namespace shoal::protocol
