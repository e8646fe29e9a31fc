#include "kvstore/custom_updates.h"

namespace shoal {

void CustomUpdates::FetchNewKeys(const std::vector<KeyWork>& work,
                                 const std::vector<protocol::KeySpec>& specs) {
  std::vector<KeyWork> pulls;
  for (const KeyWork& one : work) {
    if (!specs[one.key].optimize || arrays_.contains(one.key)) continue;
    const NDArray& like = (one.values.empty() ? one.outputs : one.values).front();
    const auto make = [&like] {
      return NDArray(like.shape(), like.ctx(), like.dtype(), like.engine());
    };
    const Arrays& arrays = arrays_[one.key] = {make(), make()};
    pulls.push_back({.key = one.key, .outputs = {arrays.stored}, .priority = one.priority});
  }
  if (!pulls.empty()) backend_(std::move(pulls));
}

void CustomUpdates::Exchange(const std::vector<KeyWork>& work,
                             const std::vector<protocol::KeySpec>& specs) {
  FetchNewKeys(work, specs);
  std::vector<KeyWork> passed;
  for (const KeyWork& one : work) {
    if (!specs[one.key].optimize) {
      passed.push_back(one);
    } else if (!one.values.empty()) {
      passed.emplace_back(one).outputs = {arrays_.at(one.key).sum};
    }
  }
  if (!passed.empty()) backend_(std::move(passed));
  for (const KeyWork& one : work) {
    if (!specs[one.key].optimize) continue;
    const Arrays& arrays = arrays_.at(one.key);
    if (!one.values.empty()) update_(specs[one.key].name, arrays.sum, arrays.stored);
    for (const NDArray& output : one.outputs) arrays.stored.CopyTo(output);
  }
}

}  // namespace shoal
