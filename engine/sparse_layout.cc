#include "engine/sparse_layout.h"

#include <algorithm>
#include <functional>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

template <class... Parts>
void RequireOf(const SparseLayout& layout, bool condition, const Parts&... complaint) {
  Require(condition, "a ", layout.storage, " array of shape ", layout.shape, complaint...);
}

bool Rises(std::span<const int64_t> indices) {
  return std::ranges::adjacent_find(indices, std::greater_equal()) == indices.end();
}

}  // namespace

void SparseLayout::CheckOffsets(int64_t count) const {
  RequireOf(*this,
            std::ssize(offsets) - 1 == shape[0] && offsets.front() == 0 &&
                offsets.back() == count && std::ranges::is_sorted(offsets),
            " needs ", shape[0] + 1, " offsets that rise from 0 to ", count);
}

void SparseLayout::CheckIndices() const {
  const bool is_csr = storage == StorageType::kCsr;
  const int64_t bound = shape[is_csr ? 1 : 0];
  for (const int64_t index : indices) {
    RequireOf(*this, 0 <= index && index < bound, " has the index ", index, "; expected 0 to ",
              bound - 1);
  }
  if (!is_csr) return RequireOf(*this, Rises(indices), " needs indices that rise");
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    RequireOf(*this, Rises(indices.subspan(offsets[row], offsets[row + 1] - offsets[row])),
              " needs columns that rise, and those of row ", row, " do not");
  }
}

}  // namespace shoal
