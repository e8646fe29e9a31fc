#include "server/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include <shoal/engine/error.h>

#include "engine/text.h"

namespace shoal {

void* MapHugePages(size_t bytes) {
  const size_t page = getpagesize();
  bytes = (bytes + page - 1) / page * page;
  // Only an aligned range gets huge pages, so more is mapped and the ends are cut off.
  void* mapped = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    Fail("cannot get ", FormatBytes(static_cast<int64_t>(bytes)),
         " more for a table: ", std::strerror(errno));
  }
  const size_t before = -reinterpret_cast<uintptr_t>(mapped) % kHugePageBytes;
  std::byte* start = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(start + bytes, kHugePageBytes - before);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

void UnmapHugePages(void* start, size_t bytes) { munmap(start, bytes); }

}  // namespace shoal
