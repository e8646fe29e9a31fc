#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include <shoal/engine/ndarray.h>

#include "engine/copies.h"

// How the back ends move a key's arrays between devices.

namespace shoal {

// Keys are sent in groups of about this size. The executor cuts backward at least as finely, so
// that the first group can leave while the rest are computed.
inline constexpr int64_t kHostBucketBytes = int64_t{1} << 20;
inline constexpr int64_t kGpuBucketBytes = int64_t{16} << 20;

// One key's checked part in a push, a pull or both.
struct KeyWork {
  int64_t size_bytes() const { return (values.empty() ? outputs : values).front().size_bytes(); }

  int64_t key = 0;               // Counts the keys of all Init calls, in order.
  std::vector<NDArray> values;   // Empty for a pull.
  std::vector<NDArray> outputs;  // Empty for a push.
  int priority = 0;
};

// From the last key to the first, as backward produces the gradients.
std::vector<std::span<KeyWork>> CutIntoBuckets(std::span<KeyWork> all, int64_t bucket_bytes);

// Where a task on `home` can use an array from `ctx`: that is `ctx` itself if it needs no copy.
Context PlaceNear(Context home, Context ctx);

// Sums `values` in order into `total`. For use inside a task that names them all.
void SumArrays(const RunContext& run, std::span<const NDArray> values, const NDArray& total);

// Arrays that stand in for a key's own, and are used again in every step.
class Staging {
 public:
  // Replaces the values that a task on `home` cannot read by the targets of new `copies`.
  void Fetch(KeyWork& work, Context home, std::vector<ArrayCopy>& copies);
  // An array like `like` for the key's sum or result.
  const NDArray& Result(int64_t key, const NDArray& like, Context ctx);
  // One for a term of its sum, where `like` is.
  const NDArray& Term(int64_t key, int64_t index, const NDArray& like) {
    return Find(key, index, like, like.ctx());
  }

 private:
  const NDArray& Find(int64_t key, int64_t slot, const NDArray& like, Context ctx);

  std::map<std::tuple<int64_t, int64_t, Context>, NDArray> arrays_;
};

// Gives each new key to the device that has the fewest bytes so far.
class DeviceBalance {
 public:
  // The same for a key ever after. `work` has values.
  Context HomeOf(const KeyWork& work);

 private:
  std::map<int64_t, Context> homes_;
  std::map<Context, int64_t> bytes_;
};

}  // namespace shoal
