#pragma once

#include <cstdint>
#include <span>

#include <shoal/engine/ndarray.h>

namespace shoal {

// False for a null array.
inline bool IsSparse(const NDArray& array) { return array.storage_type() != StorageType::kDense; }

// Where the values of a sparse array belong, whether it is in memory or in a file.
struct SparseLayout {
  // These throw unless the lists fit the shape. The first is for csr with `count` values, and comes
  // first unless there are no offsets.
  void CheckOffsets(int64_t count) const;
  void CheckIndices() const;

  // Calls visit(stored, dense, count) for each run of elements that are neighbours both among the
  // values and in the dense array, with where it starts in each. The layout has been checked.
  template <class Visit>
  void ForEachRun(const Visit& visit) const {
    const bool is_csr = storage == StorageType::kCsr;
    const int64_t row_size = shape.Product(1, shape.ndim());
    const int64_t run = is_csr ? 1 : row_size;
    for (int64_t i = 0, row = 0; i < std::ssize(indices); ++i) {
      while (is_csr && offsets[row + 1] <= i) ++row;
      visit(i * run, row * row_size + indices[i] * run, run);
    }
  }

  StorageType storage;
  Shape shape;
  // As in SparseParts.
  std::span<const int64_t> indices;
  std::span<const int64_t> offsets;
};

}  // namespace shoal
