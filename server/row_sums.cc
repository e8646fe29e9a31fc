#include "server/row_sums.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace shoal {

struct RowSums::Index : absl::flat_hash_map<uint64_t, uint32_t> {
  // Calls visit(an id's number, whether it is new) for each id, and appends the new to `distinct`.
  template <class Visit>
  void Enter(std::span<const uint64_t> ids, std::vector<uint64_t>& distinct, const Visit& visit) {
    constexpr size_t kAhead = 16;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) prefetch(ids[i + kAhead]);
      const auto [entry, is_new] = try_emplace(ids[i], static_cast<uint32_t>(distinct.size()));
      if (is_new) distinct.push_back(ids[i]);
      visit(entry->second, is_new);
    }
  }
};

RowSums::RowSums(int64_t width) : width_(width), index_(std::make_unique<Index>()) {}

RowSums::~RowSums() = default;

void RowSums::Start(size_t count) {
  index_->clear();
  index_->reserve(count);
  ids_.clear();
}

void RowSums::Number(std::span<const uint64_t> ids, std::vector<uint32_t>& places) {
  index_->Enter(ids, ids_,
                [&places](uint32_t number, bool /*is_new*/) { places.push_back(number); });
}

void RowSums::Add(std::span<const uint64_t> ids, const float* rows) {
  sums_.resize(std::max(sums_.size(), (ids_.size() + ids.size()) * width_));
  index_->Enter(ids, ids_,
                [&rows, width = width_, sums = sums_.data()](uint32_t number, bool is_new) {
                  float* sum = sums + number * width;
                  if (is_new) {
                    std::copy_n(rows, width, sum);
                  } else {
#pragma GCC ivdep
                    for (int64_t i = 0; i < width; ++i) sum[i] += rows[i];
                  }
                  rows += width;
                });
}

}  // namespace shoal
