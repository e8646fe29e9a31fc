#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include <shoal/engine/error.h>
#include <shoal/engine/ndarray.h>

#include "engine/array_trace.h"
#include "engine/copies.h"
#include "engine/gpu.h"
#include "engine/storage.h"
#include "engine/var_state.h"

namespace shoal {

// What an array shares with its copies and views. A detached array shares the storage alone.
struct NDArray::Chunk {
  Chunk(Context place, Engine& owner, std::shared_ptr<const Storage> memory)
      : ctx(place), engine(owner), has_storage(memory != nullptr), storage(std::move(memory)) {}

  const Context ctx;
  Engine& engine;
  std::atomic<bool> has_storage;  // From then on `storage` is constant, and read without the lock.
  std::mutex mutex;
  std::shared_ptr<const Storage> storage;
  std::shared_ptr<ArrayTrace> trace;
};

namespace {

void CopyBytes(const RunContext& run, const std::byte* source, std::byte* target, int64_t bytes) {
  if (run.ctx.is_gpu()) return gpu::Copy(source, target, bytes, run.stream);
  std::memmove(target, source, bytes);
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
  const NDArray value = ArrayTrace::Of(*this)->Compute();
  const std::lock_guard lock(own.mutex);
  if (!own.has_storage) own.storage = value.chunk().storage;
  own.has_storage = true;
  return *own.storage;
}

void NDArray::RequireWritable() const {
  if (const std::shared_ptr<ArrayTrace> trace = ArrayTrace::Of(*this)) {
    trace->RequireWritable(*this);
  }
}

Context NDArray::ctx() const { return chunk().ctx; }

Engine& NDArray::engine() const { return chunk().engine; }

const Var& NDArray::var() const { return storage().var(); }

std::byte* NDArray::bytes() const { return storage().data() + offset_bytes_; }

void NDArray::RequireType(DType wanted) const {
  Require(dtype_ == wanted, "NDArray: the array holds ", dtype_, ", not ", wanted);
}

NDArray NDArray::Reshape(Shape shape) const {
  Require(shape.ndim() > 0 && shape.size() == size(), "NDArray: cannot view shape ", shape_, " as ",
          shape, "; the numbers of elements differ");
  NDArray view = *this;
  view.shape_ = std::move(shape);
  return view;
}

NDArray NDArray::Slice(int64_t begin, int64_t end) const {
  Require(!is_null() && 0 <= begin && begin <= end && end <= shape_[0], "NDArray: rows [", begin,
          ", ", end, ") are not within shape ", shape_);
  NDArray view = *this;
  view.offset_bytes_ += begin * shape_.Product(1, shape_.ndim()) * SizeOf(dtype_);
  view.shape_[0] = end - begin;
  return view;
}

NDArray NDArray::Detach() const {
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
  Task task{.ctx = ctx()};
  DeclareWrite(task);
  engine().Push(std::move(task),
                [array = *this](const RunContext& run) { ZeroInTask(run, array); });
}

void NDArray::WaitToRead() const { engine().WaitToRead(var()); }

void NDArray::WaitToWrite() const {
  RequireWritable();
  engine().WaitToWrite(var());
}

void NDArray::CopyFromBytes(std::span<const std::byte> source) const {
  Require(std::ssize(source) == size_bytes(), "NDArray: ", dtype_, " ", shape_, " takes ",
          size_bytes(), " bytes, but got ", source.size());
  if (source.empty()) return;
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
  const Var copied;
  engine().Push({.ctx = ctx(), .reads = {var()}, .writes = {copied}, .lane = Lane::kDownload},
                [source = bytes(), target](const RunContext& run) {
                  CopyBytes(run, source, target.data(), std::ssize(target));
                });
  engine().WaitToRead(copied);
}

std::shared_ptr<ArrayTrace> ArrayTrace::Of(const NDArray& array) {
  NDArray::Chunk& chunk = array.chunk();
  const std::lock_guard lock(chunk.mutex);
  return chunk.trace;
}

std::shared_ptr<ArrayTrace> ArrayTrace::Attach(const NDArray& array,
                                               std::shared_ptr<ArrayTrace> trace) {
  NDArray::Chunk& chunk = array.chunk();
  const std::lock_guard lock(chunk.mutex);
  if (chunk.trace == nullptr) chunk.trace = std::move(trace);
  return chunk.trace;
}

NDArray ArrayTrace::MakeDeferred(Shape shape, Context ctx, DType dtype, Engine& engine,
                                 std::shared_ptr<ArrayTrace> trace) {
  NDArray array;
  array.shape_ = std::move(shape);
  array.dtype_ = dtype;
  array.chunk_ = std::make_shared<NDArray::Chunk>(ctx, engine, nullptr);
  array.chunk_->trace = std::move(trace);
  return array;
}

int64_t ArrayTrace::OffsetOf(const NDArray& array) {
  return array.offset_bytes_ / SizeOf(array.dtype_);
}

uint64_t ArrayTrace::VersionOf(const NDArray& array) { return array.var().state()->version; }

}  // namespace shoal
