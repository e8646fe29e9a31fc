#include "server/row_sums.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace shoal {

struct RowSums::Index : absl::flat_hash_map<uint64_t, uint32_t> {};

RowSums::RowSums(int64_t width) : width_(width), index_(std::make_unique<Index>()) {}

RowSums::~RowSums() = default;

void RowSums::Start(size_t count) {
  index_->clear();
  index_->reserve(count);
  ids_.clear();
}

void RowSums::Number(std::span<const uint64_t> ids, std::vector<uint32_t>& places) {
  for (const uint64_t id : ids) {
    const auto [entry, is_new] = index_->try_emplace(id, static_cast<uint32_t>(ids_.size()));
    if (is_new) ids_.push_back(id);
    places.push_back(entry->second);
  }
}

void RowSums::Add(std::span<const uint64_t> ids, const float* rows) {
  const int64_t width = width_;
  sums_.resize(std::max(sums_.size(), (ids_.size() + ids.size()) * width));
  for (const uint64_t id : ids) {
    const auto [entry, is_new] = index_->try_emplace(id, static_cast<uint32_t>(ids_.size()));
    float* sum = sums_.data() + entry->second * width;
    if (is_new) {
      ids_.push_back(id);
      std::copy_n(rows, width, sum);
    } else {
#pragma GCC ivdep
      for (int64_t i = 0; i < width; ++i) sum[i] += rows[i];
    }
    rows += width;
  }
}

}  // namespace shoal
