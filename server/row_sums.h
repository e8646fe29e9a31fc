#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace shoal {

// Numbers distinct ids as they first come, and adds up the rows that come with them in that order.
class RowSums {
 public:
  explicit RowSums(int64_t width);
  RowSums(const RowSums&) = delete;
  RowSums& operator=(const RowSums&) = delete;
  ~RowSums();

  // Forgets all, and makes room for `count` ids. The memory of an earlier use is kept.
  void Start(size_t count);
  // Appends each id's number to `places`.
  void Number(std::span<const uint64_t> ids, std::vector<uint32_t>& places);
  // Do not mix it with Number.
  void Add(std::span<const uint64_t> ids, const float* rows);

  std::span<const uint64_t> ids() const { return ids_; }
  const float* sums() const { return sums_.data(); }

 private:
  struct Index;

  int64_t width_;
  std::unique_ptr<Index> index_;
  std::vector<uint64_t> ids_;
  std::vector<float> sums_;
};

}  // namespace shoal
