#pragma once

#include <cstdint>

#include "ops/host_device.h"

namespace shoal {

// Hands out indices in the order of their keys, the lower index first among equals. Device code has
// no <algorithm>.
class IndexHeap {
 public:
  // The key of index i is keys[i * stride]. `indices` holds `size` of them, and is reordered.
  SHOAL_HOST_DEVICE IndexHeap(const float* keys, int64_t stride, bool ascending, int64_t* indices,
                              int64_t size)
      : keys_(keys), stride_(stride), ascending_(ascending), indices_(indices), size_(size) {
    for (int64_t place = size / 2; place-- > 0;) Sink(place);
  }

  SHOAL_HOST_DEVICE int64_t Pop() {
    const int64_t first = indices_[0];
    indices_[0] = indices_[--size_];
    Sink(0);
    return first;
  }

 private:
  // NaN counts as the greatest.
  SHOAL_HOST_DEVICE bool Precedes(int64_t a, int64_t b) const {
    const float x = keys_[a * stride_];
    const float y = keys_[b * stride_];
    if (x == y || (x != x && y != y)) return a < b;
    return (x < y || y != y) == ascending_;
  }

  SHOAL_HOST_DEVICE void Sink(int64_t place) {
    const int64_t index = indices_[place];
    for (int64_t child = 2 * place + 1; child < size_; child = 2 * place + 1) {
      if (child + 1 < size_ && Precedes(indices_[child + 1], indices_[child])) ++child;
      if (!Precedes(indices_[child], index)) break;
      indices_[place] = indices_[child];
      place = child;
    }
    indices_[place] = index;
  }

  const float* keys_;
  int64_t stride_;
  bool ascending_;
  int64_t* indices_;
  int64_t size_;
};

}  // namespace shoal
