#include "ops/loop.h"

#include <algorithm>
#include <array>

#include <shoal/engine/error.h>

namespace shoal {

Strided::Strided(const Shape& shape) : extents(shape.dims()), strides(extents.size()) {
  int64_t size = 1;
  for (size_t axis = extents.size(); axis-- > 0; size *= extents[axis]) strides[axis] = size;
}

Strided Strided::Broadcast(const Shape& target) const {
  Strided view = *this;
  while (std::ssize(view.extents) < target.ndim()) view = view.Repeat(0, 1);
  bool fits = std::ssize(view.extents) == target.ndim();
  for (int axis = 0; fits && axis < target.ndim(); ++axis) {
    if (view.extents[axis] == target[axis]) continue;
    fits = view.extents[axis] == 1;
    view.extents[axis] = target[axis];
    view.strides[axis] = 0;
  }
  Require(fits, "shape ", Shape(extents), " cannot be broadcast to ", target,
          "; only an extent of 1 can grow");
  return view;
}

Strided Strided::Permute(const std::vector<int64_t>& axes) const {
  Strided view = *this;
  for (size_t i = 0; i < axes.size(); ++i) {
    view.extents[i] = extents[axes[i]];
    view.strides[i] = strides[axes[i]];
  }
  return view;
}

Strided Strided::Slice(int axis, int64_t begin, int64_t count, int64_t step) const {
  Strided view = *this;
  view.origin += begin * strides[axis];
  view.extents[axis] = count;
  if (count > 1) view.strides[axis] *= step;
  return view;
}

Strided Strided::Repeat(int axis, int64_t count) const {
  Strided view = *this;
  view.extents.insert(view.extents.begin() + axis, count);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

Loop::Loop(const std::vector<Strided>& views) : ndim(0) {
  const auto gather = [&views](const auto& of) {
    std::array<int64_t, 3> values{};
    for (size_t i = 0; i < views.size(); ++i) values.at(i) = of(views[i]);
    return At{values[0], values[1], values[2]};
  };
  origin = gather([](const Strided& view) { return view.origin; });
  for (size_t axis = 0; axis < views[0].extents.size(); ++axis) {
    const int64_t extent = views[0].extents[axis];
    if (extent == 1) continue;
    size *= extent;
    const At stride = gather([axis](const Strided& view) { return view.strides[axis]; });
    const At outer = strides[std::max(ndim - 1, 0)];
    if (ndim > 0 && outer.a == stride.a * extent && outer.b == stride.b * extent &&
        outer.c == stride.c * extent) {
      extents[ndim - 1] *= extent;
    } else {
      Require(ndim < kMostAxes, "it would walk over more than ", kMostAxes, " axes");
      extents[ndim++] = extent;
    }
    strides[ndim - 1] = stride;
  }
  ndim = std::max(ndim, 1);
}

Folding::Folding(const std::vector<Strided>& views) {
  std::vector<Strided> kept_views = views;
  std::vector<Strided> folded_views = views;
  for (size_t axis = 0; axis < views[0].extents.size(); ++axis) {
    (views[0].strides[axis] == 0 ? kept_views : folded_views)[0].extents[axis] = 1;
  }
  kept = Loop(kept_views);
  folded = Loop(folded_views);
  constexpr int64_t kEnoughItems = 16384;
  constexpr int64_t kLeastTerms = 128;
  parts =
      std::clamp<int64_t>(std::min(kEnoughItems / kept.size, folded.size / kLeastTerms), 1, 1024);
}

}  // namespace shoal
