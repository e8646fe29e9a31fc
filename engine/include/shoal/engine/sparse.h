#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <shoal/engine/ndarray.h>

// Arrays that store only some of their elements; see docs/sparse.md. The indices are on the host,
// and are known as soon as a call returns. The values are on the array's context, and may still be
// pending.

namespace shoal {

struct SparseParts {
  // For row_sparse, the stored rows; for csr, a vector of the stored elements, row after row.
  NDArray values;
  // For row_sparse, the numbers of those rows, rising; for csr, each element's column.
  std::vector<int64_t> indices;
  // For csr, where each row starts among the elements, and then their number.
  std::vector<int64_t> offsets;
};

// A csr array has two axes.
NDArray SparseZeros(StorageType storage, Shape shape, Context ctx = {},
                    DType dtype = DType::kFloat32, Engine& engine = Engine::Default());
// It shares `parts.values`. Throws unless the parts fit the shape and each other.
NDArray MakeSparse(StorageType storage, Shape shape, SparseParts parts);

// What the array holds now. A later write gives it new parts, and leaves these as they are.
std::shared_ptr<const SparseParts> PartsOf(const NDArray& sparse);

// The array itself if it has that storage, and otherwise a copy. One that is sparse leaves out
// zeros, so making it waits for `array`.
NDArray CastStorage(const NDArray& array, StorageType storage);

}  // namespace shoal
