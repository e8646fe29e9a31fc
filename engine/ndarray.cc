#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include <shoal/engine/error.h>
#include <shoal/engine/ndarray.h>
#include <shoal/engine/sparse.h>

#include "engine/array_chunk.h"
#include "engine/array_trace.h"
#include "engine/copies.h"
#include "engine/gpu.h"
#include "engine/indices.h"
#include "engine/interruption.h"
#include "engine/sparse_layout.h"
#include "engine/storage.h"

namespace shoal {

namespace {

void CopyBytes(const RunContext& run, const std::byte* source, std::byte* target, int64_t bytes) {
  if (run.ctx.is_gpu()) return gpu::Copy(source, target, bytes, run.stream);
  std::memmove(target, source, bytes);
}

void CopySparse(const NDArray& source, const NDArray& target, int priority) {
  Require(source.shape() == target.shape(), "NDArray: cannot copy ", source.storage_type(), " ",
          source.shape(), " to ", target.storage_type(), " ", target.shape());
  const NDArray converted = CastStorage(source, target.storage_type());
  if (!IsSparse(target)) return converted.CopyTo(target, priority);
  SparseParts parts = *PartsOf(converted);
  const NDArray values(parts.values.shape(), target.ctx(), target.dtype(), target.engine());
  std::exchange(parts.values, values).CopyTo(values, priority);
  SetParts(target, std::move(parts));
}

}  // namespace

NDArray::NDArray(Shape shape, Context ctx, DType dtype, Engine& engine)
    : shape_(std::move(shape)), dtype_(dtype) {
  Require(shape_.ndim() > 0,
          "NDArray: a shape needs at least one dimension; use (1,) for a scalar");
  chunk_ = std::make_shared<Chunk>(ctx, engine, std::make_shared<Storage>(ctx, size_bytes()));
}

NDArray::Chunk& NDArray::chunk() const {
  Require(!is_null(), "NDArray: the array is null; construct it with a shape first");
  return *chunk_;
}

const Storage& NDArray::storage() const {
  Chunk& own = chunk();
  if (own.has_storage) return *own.storage;
  RequireDense();
  const NDArray value = ArrayTrace::Of(*this)->Compute();
  const std::lock_guard lock(own.mutex);
  if (!own.has_storage) own.storage = value.chunk().storage;
  own.has_storage = true;
  return *own.storage;
}

void NDArray::RequireDense() const {
  Require(!IsSparse(*this), "NDArray: an array of shape ", shape_, " is ", storage_type(),
          " where a dense one is needed; convert it with CastStorage");
}

void NDArray::RequireWritable() const {
  if (const std::shared_ptr<ArrayTrace> trace = ArrayTrace::Of(*this)) {
    trace->RequireWritable(*this);
  }
}

StorageType NDArray::storage_type() const {
  return is_null() ? StorageType::kDense : chunk_->storage_type;
}

Context NDArray::ctx() const { return chunk().ctx; }

Engine& NDArray::engine() const { return chunk().engine; }

const Var& NDArray::var() const { return storage().var(); }

std::byte* NDArray::bytes() const { return storage().data() + offset_bytes_; }

void NDArray::RequireType(DType wanted) const {
  Require(dtype_ == wanted, "NDArray: the array holds ", dtype_, ", not ", wanted);
}

NDArray NDArray::Reshape(Shape shape) const {
  RequireDense();
  Require(shape.ndim() > 0 && shape.size() == size(), "NDArray: cannot view shape ", shape_, " as ",
          shape, "; the numbers of elements differ");
  NDArray view = *this;
  view.shape_ = std::move(shape);
  return view;
}

NDArray NDArray::Slice(int64_t begin, int64_t end) const {
  RequireDense();
  Require(!is_null() && 0 <= begin && begin <= end && end <= shape_[0], "NDArray: rows [", begin,
          ", ", end, ") are not within shape ", shape_);
  NDArray view = *this;
  view.offset_bytes_ += begin * shape_.Product(1, shape_.ndim()) * SizeOf(dtype_);
  view.shape_[0] = end - begin;
  return view;
}

NDArray NDArray::Detach() const {
  if (IsSparse(*this)) return MakeSparse(storage_type(), shape_, *PartsOf(*this));
  storage();
  NDArray detached = *this;
  detached.chunk_ = std::make_shared<Chunk>(ctx(), engine(), chunk_->storage);
  return detached;
}

void NDArray::DeclareWrite(Task& task) const {
  RequireWritable();
  task.writes.push_back(var());
  if (size_bytes() < storage().bytes()) task.reads.push_back(var());
}

void NDArray::CopyTo(const NDArray& target, int priority) const {
  Require(target.size() == size() && target.dtype_ == dtype_, "NDArray: cannot copy ", dtype_, " ",
          shape_, " to ", target.dtype_, " ", target.shape_);
  Require(&target.engine() == &engine(), "NDArray: cannot copy between arrays of two engines");
  target.RequireWritable();
  if (IsSparse(*this) || IsSparse(target)) return CopySparse(*this, target, priority);
  if (target.bytes() == bytes()) return;
  if (ctx().is_gpu() && target.var() == var() &&
      std::abs(target.offset_bytes_ - offset_bytes_) < size_bytes()) {
    // A GPU cannot copy between ranges that overlap.
    const NDArray staged(shape_, ctx(), dtype_, engine());
    CopyTo(staged, priority);
    return staged.CopyTo(target, priority);
  }
  QueueCopies({{*this, target, priority}});
}

void NDArray::SetZero() const {
  if (IsSparse(*this)) {
    return SetParts(*this, *PartsOf(SparseZeros(storage_type(), shape_, ctx(), dtype_, engine())));
  }
  Task task{.ctx = ctx()};
  DeclareWrite(task);
  engine().Push(std::move(task),
                [array = *this](const RunContext& run) { ZeroInTask(run, array); });
}

void NDArray::WaitToRead() const {
  engine().WaitToRead(IsSparse(*this) ? PartsOf(*this)->values.var() : var());
}

void NDArray::WaitToWrite() const {
  RequireWritable();
  engine().WaitToWrite(IsSparse(*this) ? PartsOf(*this)->values.var() : var());
}

void NDArray::CopyFromBytes(std::span<const std::byte> source) const {
  Require(std::ssize(source) == size_bytes(), "NDArray: ", dtype_, " ", shape_, " takes ",
          size_bytes(), " bytes, but got ", source.size());
  if (source.empty()) return;
  const InterruptScope shield(nullptr);  // The task uses the caller's memory.
  Task task{.ctx = ctx(), .lane = Lane::kCopy};
  DeclareWrite(task);
  engine().Push(std::move(task), [target = bytes(), source](const RunContext& run) {
    CopyBytes(run, source.data(), target, std::ssize(source));
  });
  WaitToRead();
}

void NDArray::CopyToBytes(std::span<std::byte> target) const {
  Require(std::ssize(target) == size_bytes(), "NDArray: ", dtype_, " ", shape_, " gives ",
          size_bytes(), " bytes, but there is room for ", target.size());
  if (target.empty()) return;
  if (IsSparse(*this)) return CastStorage(*this, StorageType::kDense).CopyToBytes(target);
  if (InterruptScope::IsActive()) WaitToRead();
  const InterruptScope shield(nullptr);  // The task uses the caller's memory.
  const Var copied;
  engine().Push({.ctx = ctx(), .reads = {var()}, .writes = {copied}, .lane = Lane::kDownload},
                [source = bytes(), target](const RunContext& run) {
                  CopyBytes(run, source, target.data(), std::ssize(target));
                });
  engine().WaitToRead(copied);
}

}  // namespace shoal
