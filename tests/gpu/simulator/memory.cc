#include "gpu/simulator/memory.h"

#include <glog/logging.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstring>

#include "gpu/simulator/simulator.h"

namespace shoal::simulator {
namespace {

constexpr int64_t kAddressBytes = 8 * kMemoryBytes;
constexpr int64_t kPageBytes = 4096;

}  // namespace

DeviceMemory::DeviceMemory()
    : base_(static_cast<std::byte*>(mmap(nullptr, kAddressBytes, PROT_NONE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  PCHECK(base_ != MAP_FAILED);
  // Changing the protection takes a step for each page.
  madvise(base_, kAddressBytes, MADV_HUGEPAGE);
}

void* DeviceMemory::Allocate(int64_t bytes) {
  if (bytes > kMemoryBytes - used_bytes_) return nullptr;
  const int64_t spaced = (bytes / kPageBytes + 1) * kPageBytes;
  CHECK_LE(end_ + spaced, kAddressBytes);
  std::byte* block = base_ + end_;
  SetAccessible(true);
  std::memset(block, 0xFF, spaced);
  ASAN_POISON_MEMORY_REGION(block + bytes, spaced - bytes);
  SetAccessible(false);
  end_ += spaced;
  used_bytes_ += bytes;
  blocks_[block] = bytes;
  return block;
}

bool DeviceMemory::Free(void* memory) {
  const auto block = blocks_.extract(memory);
  if (!block) return false;
  used_bytes_ -= block.mapped();
  madvise(memory, block.mapped() / kPageBytes * kPageBytes, MADV_DONTNEED);
  ASAN_POISON_MEMORY_REGION(memory, block.mapped());
  return true;
}

void DeviceMemory::SetAccessible(bool accessible) {
  if (accessible == accessible_) return;
  accessible_ = accessible;
  PCHECK(mprotect(base_, kAddressBytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
}

}  // namespace shoal::simulator
