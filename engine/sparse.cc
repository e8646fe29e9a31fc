#include <algorithm>
#include <cstring>
#include <functional>
#include <ostream>
#include <utility>

#include <shoal/engine/error.h>
#include <shoal/engine/sparse.h>

#include "engine/array_chunk.h"
#include "engine/copies.h"
#include "engine/indices.h"
#include "engine/sparse_layout.h"

namespace shoal {

struct SparseAccess {
  static NDArray Make(StorageType storage, Shape shape, const NDArray& values) {
    Require(storage != StorageType::kDense, "NDArray: a sparse array is row_sparse or csr");
    Require(storage == StorageType::kCsr ? shape.ndim() == 2 : shape.ndim() > 0, "NDArray: a ",
            storage, " array cannot have the shape ", shape);
    static_cast<void>(shape.size());  // Throws for a negative extent or an overflow.
    NDArray array;
    array.shape_ = std::move(shape);
    array.dtype_ = values.dtype();
    array.chunk_ =
        std::make_shared<NDArray::Chunk>(values.ctx(), values.engine(), nullptr, storage);
    return array;
  }

  static NDArray::Chunk& ChunkOf(const NDArray& array) {
    Require(array.chunk().storage_type != StorageType::kDense,
            "NDArray: the array is dense, and so has no sparse parts");
    return array.chunk();
  }
};

namespace {

void CheckParts(const NDArray& array, const SparseParts& parts) {
  const auto& [values, indices, offsets] = parts;
  const bool is_csr = array.storage_type() == StorageType::kCsr;
  const Shape& shape = array.shape();
  const int64_t count = std::ssize(indices);
  const auto require = [&](bool condition, const auto&... complaint) {
    Require(condition, "NDArray: a ", array.storage_type(), " array of shape ", shape,
            complaint...);
  };
  const Shape wanted = is_csr ? Shape{count} : WithRows(shape, count);
  require(values.storage_type() == StorageType::kDense && values.shape() == wanted &&
              values.dtype() == array.dtype(),
          " with ", count, " indices needs dense values of ", array.dtype(), " ", wanted,
          ", but got ", values.dtype(), " ", values.shape());
  require(values.ctx() == array.ctx() && &values.engine() == &array.engine(),
          " needs values of its own context and engine");
  require(is_csr || offsets.empty(), " has no offsets");
  const SparseLayout layout{array.storage_type(), shape, indices, offsets};
  if (is_csr) layout.CheckOffsets(count);
  layout.CheckIndices();
}

int64_t RowBytes(const NDArray& array) {
  return array.shape().Product(1, array.shape().ndim()) * SizeOf(array.dtype());
}

// Queues `fill`, which gets the bytes of `source` and of the result, both on the host.
NDArray Rearrange(const NDArray& source, Shape shape,
                  std::function<void(const std::byte*, std::span<std::byte>)> fill) {
  const NDArray from = OnContext(source, Context::Cpu());
  const NDArray to(std::move(shape), Context::Cpu(), source.dtype(), source.engine());
  source.engine().Push({.reads = {from.var()}, .writes = {to.var()}},
                       [from, to, fill = std::move(fill)](const RunContext&) {
                         fill(from.bytes(), {to.bytes(), static_cast<size_t>(to.size_bytes())});
                       });
  return OnContext(to, source.ctx());
}

NDArray ToDense(const NDArray& sparse) {
  const std::shared_ptr<const SparseParts> parts = PartsOf(sparse);
  const SparseLayout layout{sparse.storage_type(), sparse.shape(), parts->indices, parts->offsets};
  // `parts` keeps the layout's lists alive.
  const auto fill = [parts, layout, bytes = SizeOf(sparse.dtype())](const std::byte* values,
                                                                    std::span<std::byte> dense) {
    std::ranges::fill(dense, std::byte{0});
    layout.ForEachRun([&](int64_t from, int64_t to, int64_t count) {
      std::copy_n(values + from * bytes, count * bytes, dense.data() + to * bytes);
    });
  };
  return Rearrange(parts->values, sparse.shape(), fill);
}

NDArray ToSparse(const NDArray& dense, StorageType storage) {
  const NDArray sparse = SparseAccess::Make(storage, dense.shape(), dense);
  const bool is_csr = storage == StorageType::kCsr;
  const int64_t run_bytes = is_csr ? SizeOf(dense.dtype()) : RowBytes(dense);
  const int64_t runs = is_csr ? dense.shape()[1] : 1;  // In a row.
  std::vector<std::byte> bytes(dense.size_bytes());
  dense.CopyToBytes(bytes);

  SparseParts parts{.offsets = std::vector<int64_t>(is_csr ? 1 : 0)};
  std::byte* kept = bytes.data();
  const std::byte* next = bytes.data();
  for (int64_t row = 0; row < dense.shape()[0]; ++row) {
    for (int64_t column = 0; column < runs; ++column, next += run_bytes) {
      if (std::count(next, next + run_bytes, std::byte{0}) == run_bytes) continue;
      parts.indices.push_back(is_csr ? column : row);
      std::memmove(std::exchange(kept, kept + run_bytes), next, run_bytes);
    }
    if (is_csr) parts.offsets.push_back(std::ssize(parts.indices));
  }
  const int64_t count = std::ssize(parts.indices);
  parts.values = NDArray(is_csr ? Shape{count} : WithRows(dense.shape(), count), dense.ctx(),
                         dense.dtype(), dense.engine());
  parts.values.CopyFromBytes({bytes.data(), kept});
  SetParts(sparse, std::move(parts));
  return sparse;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, StorageType storage) {
  if (storage == StorageType::kDense) return out << "dense";
  return out << (storage == StorageType::kCsr ? "csr" : "row_sparse");
}

NDArray SparseZeros(StorageType storage, Shape shape, Context ctx, DType dtype, Engine& engine) {
  const NDArray none({0}, ctx, dtype, engine);
  NDArray array = SparseAccess::Make(storage, std::move(shape), none);
  if (storage == StorageType::kCsr) {
    SetParts(array, {.values = none, .offsets = std::vector<int64_t>(array.shape()[0] + 1)});
  } else {
    SetParts(array, {.values = none.Reshape(WithRows(array.shape(), 0))});
  }
  return array;
}

NDArray MakeSparse(StorageType storage, Shape shape, SparseParts parts) {
  NDArray array = SparseAccess::Make(storage, std::move(shape), parts.values);
  SetParts(array, std::move(parts));
  return array;
}

std::shared_ptr<const SparseParts> PartsOf(const NDArray& sparse) {
  auto& chunk = SparseAccess::ChunkOf(sparse);
  const std::lock_guard lock(chunk.mutex);
  return chunk.parts;
}

void SetParts(const NDArray& sparse, SparseParts parts) {
  auto& chunk = SparseAccess::ChunkOf(sparse);
  CheckParts(sparse, parts);
  auto replacement = std::make_shared<const SparseParts>(std::move(parts));
  const std::lock_guard lock(chunk.mutex);
  chunk.parts.swap(replacement);
}

NDArray CastStorage(const NDArray& array, StorageType storage) {
  if (array.storage_type() == storage) return array;
  const NDArray dense = array.storage_type() == StorageType::kDense ? array : ToDense(array);
  return storage == StorageType::kDense ? dense : ToSparse(dense, storage);
}

NDArray RetainRows(const NDArray& dense, std::vector<int64_t> rows) {
  const auto gather = [rows, bytes = RowBytes(dense)](const std::byte* all,
                                                      std::span<std::byte> some) {
    std::byte* next = some.data();
    for (const int64_t row : rows) next = std::copy_n(all + row * bytes, bytes, next);
  };
  NDArray values = Rearrange(dense, WithRows(dense.shape(), std::ssize(rows)), gather);
  return MakeSparse(StorageType::kRowSparse, dense.shape(), {std::move(values), std::move(rows)});
}

}  // namespace shoal
