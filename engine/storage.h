#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <shoal/engine/engine.h>

namespace shoal {

struct UnfinishedWork;

// A block from the pool of a context, aligned for any vector instruction. Thread-safe to make
// and destroy. A GPU may still be using the block for its last owner, so only a task that names
// var() may touch it.
class Storage {
 public:
  struct Block {
    std::byte* data = nullptr;
    std::shared_ptr<UnfinishedWork> unfinished;  // Null in plain host memory.
  };

  Storage(Context ctx, int64_t bytes);
  // Instead, host memory that `lender` keeps, aligned only for its elements.
  Storage(std::byte* data, int64_t bytes, std::shared_ptr<void> lender);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  std::byte* data() const { return block_.data; }
  const Var& var() const { return var_; }
  Context ctx() const { return ctx_; }
  int64_t bytes() const { return bytes_; }

 private:
  Context ctx_;
  int64_t bytes_;
  Block block_;
  Var var_;
  std::shared_ptr<void> lender_;
};

struct PoolStats {
  int64_t used_bytes = 0;
  int64_t peak_bytes = 0;  // Used and cached together.
  int64_t cached_bytes = 0;
  int64_t system_allocations = 0;
};

PoolStats GetPoolStats(Context ctx);

// Returns to the system the cached host blocks that would serve `bytes`, for a caller who has
// outgrown that size.
void TrimHostPool(int64_t bytes);
// The same for all of a context's cached blocks. On a GPU it waits for the GPU.
void EmptyPool(Context ctx);

}  // namespace shoal
