#pragma once

#include <cstdint>

// Eight floats, for the CPU kernels whose loops the compiler cannot vectorise by itself. They pass
// by reference, since their calling convention depends on the instruction set.

namespace shoal {

inline constexpr int kLanes = 8;
using Lanes [[gnu::vector_size(kLanes * sizeof(float))]] = float;

// With memcpy, GCC moves the halves apart, and a load of the whole then stalls.
using LooseLanes [[gnu::aligned(sizeof(float)), gnu::may_alias]] = Lanes;
inline void Load(const float* from, Lanes& to) { to = *reinterpret_cast<const LooseLanes*>(from); }
inline void Store(const Lanes& from, float* to) { *reinterpret_cast<LooseLanes*>(to) = from; }

// For a few vectors, where a call of memcpy would cost more than the copy.
inline void CopyRow(const float* from, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Lanes lanes;
    Load(from + i, lanes);
    Store(lanes, to + i);
  }
  for (; i < count; ++i) to[i] = from[i];
}

// Copies kLanes rows of kLanes floats, with the axes swapped.
inline void TransposeSquare(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  Lanes rows[kLanes];
  Lanes pairs[kLanes];
  for (int i = 0; i < kLanes; ++i) Load(from + i * from_stride, rows[i]);
  for (int i = 0; i < kLanes; i += 2) {
    pairs[i] = __builtin_shufflevector(rows[i], rows[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    pairs[i + 1] = __builtin_shufflevector(rows[i], rows[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
  for (int i = 0; i < kLanes; i += 2) {
    const Lanes& upper = pairs[i / 4 * 4 + i % 4 / 2];
    const Lanes& lower = pairs[i / 4 * 4 + i % 4 / 2 + 2];
    rows[i] = __builtin_shufflevector(upper, lower, 0, 1, 8, 9, 4, 5, 12, 13);
    rows[i + 1] = __builtin_shufflevector(upper, lower, 2, 3, 10, 11, 6, 7, 14, 15);
  }
  for (int i = 0; i < 4; ++i) {
    Store(__builtin_shufflevector(rows[i], rows[i + 4], 0, 1, 2, 3, 8, 9, 10, 11),
          to + i * to_stride);
    Store(__builtin_shufflevector(rows[i], rows[i + 4], 4, 5, 6, 7, 12, 13, 14, 15),
          to + (i + 4) * to_stride);
  }
}

}  // namespace shoal
