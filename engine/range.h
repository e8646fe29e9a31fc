#pragma once

#include <algorithm>
#include <cstdint>

namespace shoal {

struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

// Cuts [0, size) into contiguous parts that differ by at most one, the longer ones first.
constexpr Range SplitEvenly(int64_t size, int64_t parts, int64_t part) {
  const int64_t begin = part * (size / parts) + std::min(part, size % parts);
  return {begin, begin + size / parts + (part < size % parts ? 1 : 0)};
}

}  // namespace shoal
