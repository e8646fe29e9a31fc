#pragma once

#include <cstddef>
#include <memory>

// Memory for lookups at random. On small pages, each of those would miss the TLB too.
namespace shoal {

constexpr size_t kHugePageBytes = size_t{2} << 20;

// It is zeroed, takes no memory until it is touched, and goes back to the system when freed.
void* MapHugePages(size_t bytes);
void UnmapHugePages(void* start, size_t bytes);

template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class Other>
  HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}  // NOLINT(*-explicit-*)

  T* allocate(size_t count) {
    if (IsSmall(count)) return std::allocator<T>().allocate(count);
    return static_cast<T*>(MapHugePages(count * sizeof(T)));
  }
  void deallocate(T* start, size_t count) {
    if (IsSmall(count)) return std::allocator<T>().deallocate(start, count);
    UnmapHugePages(start, count * sizeof(T));
  }
  friend bool operator==(HugePageAllocator, HugePageAllocator) { return true; }

 private:
  // malloc would keep the blocks that a growing hash map leaves behind.
  static bool IsSmall(size_t count) { return count * sizeof(T) < kHugePageBytes / 16; }
};

}  // namespace shoal
