#include "kvstore/staging.h"

#include <algorithm>

#include "ops/sum.h"

namespace shoal {

std::vector<std::span<KeyWork>> CutIntoBuckets(std::span<KeyWork> all, int64_t bucket_bytes) {
  std::vector<std::span<KeyWork>> buckets;
  size_t end = all.size();
  int64_t bytes = 0;
  for (size_t begin = end; begin-- > 0;) {
    bytes += all[begin].size_bytes();
    if (bytes < bucket_bytes && begin > 0) continue;
    buckets.push_back(all.subspan(begin, end - begin));
    end = begin;
    bytes = 0;
  }
  return buckets;
}

Context PlaceNear(Context home, Context ctx) {
  if (home.is_gpu()) return home;
  return ctx.is_gpu() ? Context::Pinned(ctx.id) : ctx;
}

void SumArrays(const RunContext& run, std::span<const NDArray> values, const NDArray& total) {
  std::vector<const void*> terms;
  terms.reserve(values.size());
  for (const NDArray& value : values) terms.push_back(value.bytes());
  SumInOrder(run, total.dtype(), total.size(), terms, total.bytes());
}

void Staging::Fetch(KeyWork& work, Context home, std::vector<ArrayCopy>& copies) {
  for (int64_t slot = 0; slot < std::ssize(work.values); ++slot) {
    NDArray& value = work.values[slot];
    const Context place = PlaceNear(home, value.ctx());
    if (place == value.ctx()) continue;
    copies.push_back({value, Find(work.key, slot, value, place), work.priority});
    value = copies.back().target;
  }
}

const NDArray& Staging::Result(int64_t key, const NDArray& like, Context ctx) {
  return Find(key, -1, like, ctx);
}

const NDArray& Staging::Find(int64_t key, int64_t slot, const NDArray& like, Context ctx) {
  NDArray& array = arrays_[{key, slot, ctx}];
  if (array.is_null()) array = NDArray(like.shape(), ctx, like.dtype(), like.engine());
  return array;
}

Context DeviceBalance::HomeOf(const KeyWork& work) {
  const auto [home, is_new] = homes_.try_emplace(work.key);
  if (is_new) {
    const auto load = [this](const NDArray& value) { return bytes_[value.ctx()]; };
    home->second = std::ranges::min_element(work.values, {}, load)->ctx();
    bytes_[home->second] += work.size_bytes();
  }
  return home->second;
}

}  // namespace shoal
