#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/engine/sparse.h>

namespace shoal {

// From here on float32 cannot tell neighbouring whole numbers apart.
constexpr int64_t kFirstInexactFloat = int64_t{1} << 24;

// Blocks. Floats are truncated, and refused where they may have been rounded.
std::vector<int64_t> ReadIndices(const NDArray& array);

// A vector on the host, which is ready at once.
template <class T>
NDArray HostVector(const std::vector<T>& values, Engine& engine) {
  NDArray array({std::ssize(values)}, Context::Cpu(), DTypeOf<T>(), engine);
  std::ranges::copy(values, array.data<T>());
  return array;
}

// Rising, and each once.
std::vector<int64_t> SortedSet(std::vector<int64_t> indices);

// The shape of so many of the rows of `shape`.
Shape WithRows(Shape shape, int64_t rows);

// A row_sparse array of these rows of a dense one. They are rising, and in range.
NDArray RetainRows(const NDArray& dense, std::vector<int64_t> rows);

// Gives a sparse array new parts, which every copy of the handle sees. Checks as MakeSparse does.
void SetParts(const NDArray& sparse, SparseParts parts);

}  // namespace shoal
