#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <shoal/engine/context.h>
#include <shoal/engine/dtype.h>
#include <shoal/engine/engine.h>
#include <shoal/engine/shape.h>

namespace shoal {

class ArrayTrace;
class Storage;

// The values are MXNet's, and appear in .params files.
enum class StorageType { kDense = 0, kRowSparse = 1, kCsr = 2 };

std::ostream& operator<<(std::ostream& out, StorageType storage);

// A cheap handle to a row-major array in pooled memory. Copies and views share the memory
// and its engine variable; const refers to the handle, not the elements. Whatever needs
// the memory of a deferred array computes it first, and whatever would write to one throws.
// A sparse array comes from sparse.h. It has no views, and no memory or variable of its own.
class NDArray {
 public:
  NDArray() = default;
  // It is dense, and the elements are uninitialised.
  explicit NDArray(Shape shape, Context ctx = {}, DType dtype = DType::kFloat32,
                   Engine& engine = Engine::Default());

  bool is_null() const { return chunk_ == nullptr; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  int64_t size() const { return shape_.size(); }
  int64_t size_bytes() const { return size() * SizeOf(dtype_); }
  StorageType storage_type() const;
  Context ctx() const;
  Engine& engine() const;
  const Var& var() const;

  // Views. Slice takes the rows [begin, end) of the first axis.
  NDArray Reshape(Shape shape) const;
  NDArray Slice(int64_t begin, int64_t end) const;
  // The same memory, without what autograd or deferred compute has recorded of the array.
  NDArray Detach() const;

  // Asynchronous. `target` needs the same type and number of elements, on any context. Copies from
  // a GPU keep their order, whatever their priority. Storage is converted as by CastStorage.
  void CopyTo(const NDArray& target, int priority = 0) const;
  void SetZero() const;

  // These block, and throw the failure of a task that the array depends on.
  void WaitToRead() const;
  void WaitToWrite() const;
  void CopyFromBytes(std::span<const std::byte> source) const;
  void CopyToBytes(std::span<std::byte> target) const;
  template <class T>
  void CopyFrom(const std::vector<T>& values) const {
    RequireType(DTypeOf<T>());
    CopyFromBytes(std::as_bytes(std::span(values)));
  }
  template <class T = float>
  std::vector<T> ToVector() const {
    RequireType(DTypeOf<T>());
    std::vector<T> values(size());
    CopyToBytes(std::as_writable_bytes(std::span(values)));
    return values;
  }

  // Unsynchronised memory of ctx(): use it in a task that names var(), or after a wait.
  std::byte* bytes() const;
  template <class T>
  T* data() const {
    RequireType(DTypeOf<T>());
    return reinterpret_cast<T*>(bytes());
  }

  // Adds the array to a task that overwrites it. For a view of part of the memory that is an
  // update, so that a failure in the rest is not forgotten.
  void DeclareWrite(Task& task) const;

 private:
  friend class ArrayTrace;
  friend struct SparseAccess;
  struct Chunk;

  Chunk& chunk() const;
  const Storage& storage() const;
  void RequireDense() const;
  void RequireWritable() const;
  void RequireType(DType wanted) const;

  std::shared_ptr<Chunk> chunk_;
  int64_t offset_bytes_ = 0;
  Shape shape_;
  DType dtype_ = DType::kFloat32;
};

using ArrayMap = std::map<std::string, NDArray>;

}  // namespace shoal
