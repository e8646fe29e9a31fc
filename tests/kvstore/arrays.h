#pragma once

#include <vector>

#include <shoal/engine/ndarray.h>

namespace shoal::test {

template <class T = float>
NDArray Vector(Engine& engine, const std::vector<T>& values, Context ctx = {}) {
  NDArray array({std::ssize(values)}, ctx, DTypeOf<T>(), engine);
  array.CopyFrom(values);
  return array;
}

}  // namespace shoal::test
