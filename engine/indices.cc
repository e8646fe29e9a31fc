#include "engine/indices.h"

#include <cmath>
#include <limits>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

template <class T>
std::vector<int64_t> ReadAs(const NDArray& array) {
  std::vector<int64_t> indices;
  indices.reserve(array.size());
  for (const T value : array.ToVector<T>()) {
    if constexpr (std::is_floating_point_v<T>) {
      constexpr auto kLimit = static_cast<T>(int64_t{1} << std::numeric_limits<T>::digits);
      Require(std::abs(value) < kLimit, "the index ", value, " is ", array.dtype(),
              ", which rounds whole numbers of that size; keep indices as int64");
    }
    indices.push_back(static_cast<int64_t>(value));
  }
  return indices;
}

}  // namespace

std::vector<int64_t> ReadIndices(const NDArray& array) {
  switch (array.dtype()) {
    case DType::kInt64:
      return array.ToVector<int64_t>();
    case DType::kInt32:
      return ReadAs<int32_t>(array);
    case DType::kFloat32:
      return ReadAs<float>(array);
    case DType::kFloat64:
      return ReadAs<double>(array);
    default:
      Fail("the indices are ", array.dtype(), "; expected int64, int32, float32 or float64");
  }
}

std::vector<int64_t> SortedSet(std::vector<int64_t> indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  return indices;
}

Shape WithRows(Shape shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

}  // namespace shoal
