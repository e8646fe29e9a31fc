#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "server/huge_pages.h"

namespace shoal {

// Runs of floats by slot number, zero at first. It grows by slabs, so a run never moves.
class RowSlabs {
 public:
  explicit RowSlabs(size_t floats)
      : floats_(floats),
        shift_(std::bit_width(kLeastSlabFloats / std::max<size_t>(1, floats + 1))) {}

  float* operator[](uint32_t slot) const {
    return slabs_[slot >> shift_].get() + (slot & ((1U << shift_) - 1)) * floats_;
  }

  void Prefetch(uint32_t slot) const {
    const float* run = (*this)[slot];
    __builtin_prefetch(run);
    if (floats_ > kLineFloats) __builtin_prefetch(run + kLineFloats);
  }

  // Makes room for the slots below `count`.
  void Reserve(size_t count) {
    const size_t bytes = (floats_ << shift_) * sizeof(float);
    while (slabs_.size() << shift_ < count) {
      slabs_.emplace_back(bytes > 0 ? static_cast<float*>(MapHugePages(bytes)) : nullptr,
                          Unmap{bytes});
    }
  }

 private:
  static constexpr size_t kLeastSlabFloats = 16 * kHugePageBytes / sizeof(float);
  static constexpr size_t kLineFloats = 16;

  struct Unmap {
    void operator()(float* slab) const { UnmapHugePages(slab, bytes); }
    size_t bytes;
  };

  size_t floats_;
  unsigned shift_;
  std::vector<std::unique_ptr<float, Unmap>> slabs_;
};

}  // namespace shoal
