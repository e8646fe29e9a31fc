#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include <shoal/engine/ndarray.h>

namespace shoal {

struct SparseParts;

// What an array shares with its copies and views. A detached array shares the storage alone.
struct NDArray::Chunk {
  Chunk(Context place, Engine& owner, std::shared_ptr<const Storage> memory,
        StorageType type = StorageType::kDense)
      : ctx(place),
        engine(owner),
        storage_type(type),
        has_storage(memory != nullptr),
        storage(std::move(memory)) {}

  const Context ctx;
  Engine& engine;
  const StorageType storage_type;
  std::atomic<bool> has_storage;  // From then on `storage` is constant, and read without the lock.
  std::mutex mutex;
  std::shared_ptr<const Storage> storage;
  std::shared_ptr<ArrayTrace> trace;
  std::shared_ptr<const SparseParts> parts;  // In place of the storage.
};

}  // namespace shoal
