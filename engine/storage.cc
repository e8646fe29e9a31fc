#include "engine/storage.h"

#include <malloc.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

#include "engine/gpu_lane.h"
#include "engine/rounding.h"
#include "engine/text.h"
#include "engine/var_state.h"

namespace shoal {
namespace {

constexpr int64_t kAlignmentBytes = 256;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
constexpr int64_t kMaxCachedBytes = int64_t{1} << 30;

// Sixteen classes for each power of two: near sizes share blocks, and waste at most 1/16, or 16
// MiB.
int64_t SizeClass(int64_t bytes) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  const int64_t step = std::clamp(power / 16, kAlignmentBytes, 8 * kHugePageBytes);
  return std::max(step, RoundUp(bytes, step));
}

// Kernels stride through large tensors and would miss the TLB on small pages. malloc would keep the
// slack of such an alignment, which counts against ulimit.
std::byte* MapHugePages(int64_t bytes) {
  size_t room = bytes + kHugePageBytes;
  void* const start =
      mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  void* aligned = start;
  auto* block = static_cast<std::byte*>(std::align(kHugePageBytes, bytes, aligned, room));
  if (block != start) munmap(start, block - static_cast<std::byte*>(start));
  munmap(block + bytes, room - bytes);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

// oneDNN generates kernels at their first use, and crashes if there is no memory for them. So
// arrays stop short of a limit, where running out is an error with a message.
bool LeavesRoomForLibraries(int64_t bytes) {
  constexpr int64_t kCheckFromBytes = int64_t{64} << 10;
  constexpr int64_t kRoomBytes = int64_t{16} << 20;
  if (bytes < kCheckFromBytes) return true;
  void* const probe =
      mmap(nullptr, bytes + kRoomBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes + kRoomBytes) == 0;
}

std::byte* AllocateHost(int64_t bytes) {
  if (!LeavesRoomForLibraries(bytes)) return nullptr;
  if (bytes >= kHugePageBytes) return MapHugePages(bytes);
  return static_cast<std::byte*>(std::aligned_alloc(kAlignmentBytes, bytes));
}

void FreeHost(std::byte* block, int64_t bytes) {
  if (bytes < kHugePageBytes) return std::free(block);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  munmap(block, bytes);
}

class Pool {
 public:
  explicit Pool(Context ctx) : ctx_(ctx) {}

  Storage::Block Take(int64_t bytes) {
    const int64_t size = SizeClass(bytes);
    const std::lock_guard lock(mutex_);
    Storage::Block block = TakeCached(size);
    if (block.data == nullptr) block = Allocate(size);
    if (block.data == nullptr) FailOutOfMemory(bytes);
    stats_.used_bytes += size;
    stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.used_bytes + stats_.cached_bytes);
    if (on_host()) {
      ASAN_POISON_MEMORY_REGION(block.data, size);
      ASAN_UNPOISON_MEMORY_REGION(block.data, bytes);
    }
    return block;
  }

  void Give(Storage::Block block, int64_t bytes) {
    const int64_t size = SizeClass(bytes);
    if (on_host()) ASAN_POISON_MEMORY_REGION(block.data, size);
    const std::lock_guard lock(mutex_);
    stats_.used_bytes -= size;
    stats_.cached_bytes += size;
    cached_[size].push_back(std::move(block));
    // Freeing a GPU's memory waits for it, so that is put off until there is none left.
    if (on_host() && stats_.cached_bytes > kMaxCachedBytes) ReleaseCached();
  }

  void Trim(int64_t bytes) {
    const int64_t size = SizeClass(bytes);
    const std::lock_guard lock(mutex_);
    for (const Storage::Block& block : std::exchange(cached_[size], {})) {
      Free(block, size);
      stats_.cached_bytes -= size;
    }
  }

  void Empty() {
    const std::lock_guard lock(mutex_);
    ReleaseCached();
  }

  PoolStats stats() {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

 private:
  bool on_host() const { return ctx_.type == DeviceType::kCpu; }

  Storage::Block TakeCached(int64_t size) {
    std::vector<Storage::Block>& blocks = cached_[size];
    if (blocks.empty()) return {};
    Storage::Block block = std::move(blocks.back());
    blocks.pop_back();
    stats_.cached_bytes -= size;
    return block;
  }

  Storage::Block Allocate(int64_t size) {
    ++stats_.system_allocations;
    const auto attempt = [&] { return on_host() ? AllocateHost(size) : gpu::Allocate(ctx_, size); };
    std::byte* data = attempt();
    if (data == nullptr) {
      ReleaseCached();
      data = attempt();
    }
    return {data, on_host() ? nullptr : std::make_shared<UnfinishedWork>()};
  }

  void ReleaseCached() {
    for (const auto& [size, blocks] : cached_) {
      for (const Storage::Block& block : blocks) Free(block, size);
    }
    cached_.clear();
    stats_.cached_bytes = 0;
  }

  void Free(const Storage::Block& block, int64_t size) const {
    if (on_host()) return FreeHost(block.data, size);
    // Free waits for the block's own GPU alone, and a peer may be copying from it.
    AwaitGpuWork(*block.unfinished);
    gpu::Free(ctx_, block.data);
  }

  [[noreturn]] void FailOutOfMemory(int64_t bytes) const {
    std::string card;
    if (ctx_.is_gpu()) {
      const gpu::MemoryInfo info = gpu::GetMemoryInfo(ctx_.id);
      card = StrCat(" (the card has ", FormatBytes(info.free_bytes), " free of ",
                    FormatBytes(info.total_bytes), ")");
    }
    Fail("out of memory on ", ctx_, ": asked for ", FormatBytes(bytes), " with ",
         FormatBytes(stats_.used_bytes), " in use", card);
  }

  Context ctx_;
  std::mutex mutex_;
  std::map<int64_t, std::vector<Storage::Block>> cached_;
  PoolStats stats_;
};

Pool& PoolOf(Context ctx) {
  // Never destroyed: arrays with static lifetime may be freed after them.
  static auto* const host = new Pool(Context::Cpu());
  static auto* const others = new std::map<Context, Pool>;
  static std::mutex mutex;
  if (ctx.type == DeviceType::kCpu) return *host;
  const std::lock_guard lock(mutex);
  return others->try_emplace(ctx, ctx).first->second;
}

}  // namespace

Storage::Storage(Context ctx, int64_t bytes)
    : ctx_(ctx), bytes_(bytes), block_(PoolOf(ctx).Take(bytes)) {
  VarState::Of(var_)->unfinished = block_.unfinished;
}

Storage::Storage(std::byte* data, int64_t bytes, std::shared_ptr<void> lender)
    : bytes_(bytes), block_{data}, lender_(std::move(lender)) {}

Storage::~Storage() {
  if (lender_ == nullptr) PoolOf(ctx_).Give(std::move(block_), bytes_);
}

PoolStats GetPoolStats(Context ctx) { return PoolOf(ctx).stats(); }

void TrimHostPool(int64_t bytes) { PoolOf(Context::Cpu()).Trim(bytes); }

void EmptyPool(Context ctx) {
  PoolOf(ctx).Empty();
  malloc_trim(0);
}

}  // namespace shoal
