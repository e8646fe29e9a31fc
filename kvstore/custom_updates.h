#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "kvstore/staging.h"
#include "net/messages.h"

namespace shoal {

// Runs a user's updater above any back end. The values live here, and the back end only sums.
class CustomUpdates {
 public:
  using Backend = std::function<void(std::vector<KeyWork>)>;

  CustomUpdates(UpdateFunction update, Backend backend)
      : update_(std::move(update)), backend_(std::move(backend)) {}

  // All of `work` pushes, or none of it.
  void Exchange(const std::vector<KeyWork>& work, const std::vector<protocol::KeySpec>& specs);

  // Null for a key whose value is still the back end's. After ForgetValues, all are.
  const NDArray* FindValue(int64_t key) const {
    const auto found = arrays_.find(key);
    return found == arrays_.end() ? nullptr : &found->second.stored;
  }
  void ForgetValues() { arrays_.clear(); }

 private:
  struct Arrays {
    NDArray stored;
    NDArray sum;
  };

  void FetchNewKeys(const std::vector<KeyWork>& work, const std::vector<protocol::KeySpec>& specs);

  UpdateFunction update_;
  Backend backend_;
  std::map<int64_t, Arrays> arrays_;  // By key, on the device where it was first used.
};

}  // namespace shoal
