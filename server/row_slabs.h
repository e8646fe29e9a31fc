#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "server/huge_pages.h"

namespace shoal {

// Runs of floats by slot number, zero at first. It grows by slabs, so a run never moves.
class RowSlabs {
 public:
  explicit RowSlabs(size_t floats)
      : floats_(floats), shift_(std::bit_width(kLeastSlabFloats / floats)) {}

  float* operator[](uint32_t slot) const {
    return slabs_[slot >> shift_].get() + (slot & ((1U << shift_) - 1)) * floats_;
  }

  // Of the run's first floats. The processor follows a longer run by itself.
  [[gnu::always_inline]] void Prefetch(uint32_t slot, size_t floats) const {
    for (size_t i = 0; i < std::min(floats, 4 * kLineFloats); i += kLineFloats) {
      __builtin_prefetch((*this)[slot] + i);
    }
  }

  // Gives the runs another size, and zeroes all but the `kept` floats of the first `count`. Each
  // old slab goes once it is copied, so that a full table never takes twice its memory.
  void Reshape(size_t floats, size_t kept, uint32_t count) {
    RowSlabs old = std::exchange(*this, RowSlabs(floats));
    Reserve(count);
    for (uint32_t slot = 0; slot < count; ++slot) {
      std::copy_n(old[slot], kept, (*this)[slot]);
      if ((slot + 1) >> old.shift_ != slot >> old.shift_) old.slabs_[slot >> old.shift_].reset();
    }
  }

  // Makes room for the slots below `count`.
  void Reserve(size_t count) {
    const size_t bytes = (floats_ << shift_) * sizeof(float);
    while (slabs_.size() << shift_ < count) {
      slabs_.emplace_back(static_cast<float*>(MapHugePages(bytes)), Unmap{bytes});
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
