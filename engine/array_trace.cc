#include "engine/array_trace.h"

#include <mutex>
#include <utility>

#include "engine/array_chunk.h"
#include "engine/storage.h"
#include "engine/var_state.h"

namespace shoal {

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

NDArray ArrayTrace::MakeOver(std::shared_ptr<const Storage> storage, Shape shape, DType dtype,
                             Engine& engine) {
  NDArray array;
  array.shape_ = std::move(shape);
  array.dtype_ = dtype;
  const Context ctx = storage->ctx();
  array.chunk_ = std::make_shared<NDArray::Chunk>(ctx, engine, std::move(storage));
  return array;
}

int64_t ArrayTrace::OffsetOf(const NDArray& array) {
  return array.offset_bytes_ / SizeOf(array.dtype_);
}

uint64_t ArrayTrace::VersionOf(const NDArray& array) { return VarState::Of(array.var())->version; }

}  // namespace shoal
