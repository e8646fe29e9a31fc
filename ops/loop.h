#pragma once

#include <cstdint>
#include <vector>

#include <shoal/engine/shape.h>

#include "ops/host_device.h"

// Walks over arrays that are broadcast, transposed or sliced.

namespace shoal {

// A view of an array's elements.
struct Strided {
  explicit Strided(const Shape& shape);

  // As `target`, to which its shape must broadcast.
  Strided Broadcast(const Shape& target) const;
  Strided Permute(const std::vector<int64_t>& axes) const;
  Strided Slice(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  // With a new axis before `axis`, along which the elements repeat.
  Strided Repeat(int axis, int64_t count) const;

  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  int64_t origin = 0;
};

// Offsets in up to three arrays.
struct At {
  int64_t a = 0;
  int64_t b = 0;
  int64_t c = 0;

  SHOAL_HOST_DEVICE void Advance(const At& stride, int64_t count) {
    a += stride.a * count;
    b += stride.b * count;
    c += stride.c * count;
  }
};

// Up to three views of the same extents, in step.
struct Loop {
  static constexpr int kMostAxes = 12;

  Loop() = default;
  explicit Loop(const std::vector<Strided>& views);

  SHOAL_HOST_DEVICE At Locate(int64_t index, At at) const {
    for (int axis = ndim - 1; axis > 0; --axis) {
      at.Advance(strides[axis], index % extents[axis]);
      index /= extents[axis];
    }
    at.Advance(strides[0], index);
    return at;
  }

  // Calls visit(At) for the indices [begin, end), as if the views started at `from`.
  template <class Visit>
  SHOAL_HOST_DEVICE void Walk(int64_t begin, int64_t end, At from, const Visit& visit) const {
    const int64_t row = extents[ndim - 1];
    const At stride = strides[ndim - 1];
    while (begin < end) {
      const int64_t row_end = (begin / row + 1) * row;
      const int64_t stop = row_end < end ? row_end : end;
      for (At at = Locate(begin, from); begin < stop; ++begin, at.Advance(stride, 1)) visit(at);
    }
  }

  int ndim = 1;
  int64_t size = 1;
  At origin;
  int64_t extents[kMostAxes] = {1};
  At strides[kMostAxes];
};

// A loop that reduces along the axes in which its first view repeats. Where there are few results,
// each is cut into parts, which depend on the sizes alone, so that every device adds alike.
struct Folding {
  Folding() = default;
  explicit Folding(const std::vector<Strided>& views);

  int64_t workspace_bytes() const { return parts == 1 ? 0 : kept.size * parts * 8; }

  Loop kept;
  Loop folded;
  int64_t parts = 1;
};

// An array as (outer, length, inner): outer * inner lines, whose elements lie `inner` apart.
struct Lines {
  static Lines Along(const Shape& shape, int axis) {
    return {shape.Product(0, axis), shape[axis], shape.Product(axis + 1, shape.ndim())};
  }

  SHOAL_HOST_DEVICE int64_t count() const { return outer * inner; }
  SHOAL_HOST_DEVICE int64_t Offset(int64_t line, int64_t position) const {
    return (line / inner * length + position) * inner + line % inner;
  }
  SHOAL_HOST_DEVICE int64_t LineOf(int64_t offset) const {
    return offset / inner / length * inner + offset % inner;
  }
  SHOAL_HOST_DEVICE int64_t PositionOf(int64_t offset) const { return offset / inner % length; }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

}  // namespace shoal
