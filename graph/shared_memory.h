#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include <shoal/engine/ndarray.h>
#include <shoal/graph/executor.h>

#include "graph/plan.h"

namespace shoal {

// What the executors linked by shared_exec have in common. They take turns in one arena on each
// device, and none holds on to it between calls, so an outgrown one is freed at once.
class SharedMemory {
 public:
  struct Device {
    NDArray arena;
    // Every segment writes its variable, which so orders them even when the arena moves.
    NDArray step_state;
  };

  // Announces a plan's sizes for as long as it lives. Memory is allocated at the first Forward that
  // needs it and for the largest claim, so that binding in any order leaves one block.
  class Claim {
   public:
    Claim(std::shared_ptr<SharedMemory> memory, const Plan& plan);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    std::shared_ptr<SharedMemory> memory_;
    std::vector<std::pair<std::multiset<int64_t>*, std::multiset<int64_t>::iterator>> entries_;
  };

  SharedMemory(Context ctx, Engine& engine) : ctx_(ctx), engine_(engine) {}

  Context ctx() const { return ctx_; }
  Engine& engine() const { return engine_; }

  // Discards what the arenas hold, makes them large enough for `plan`, and returns the new turn().
  uint64_t BeginTurn(const Plan& plan);
  uint64_t turn() const { return turn_; }
  const std::map<Context, Device>& devices() const { return devices_; }

  // Uninitialised memory for a pooled buffer of a claimed plan.
  NDArray TakePooled(const Plan::Buffer& buffer);
  // From now on, pooled buffers are as large as the largest claim to their slot. Executors that
  // release them then pass the same blocks around, instead of leaving one of each size in the pool.
  void ExpectReleases() { expects_releases_ = true; }

  NDArray LossScale(const Plan::Buffer& buffer);
  const NDArray& loss_scale() const { return loss_scale_; }

  // What SimpleBind has allocated, by name, for later calls to find. `inputs` are flat.
  ArrayMap variables;
  ArrayMap gradients;
  ArrayMap inputs;
  // One for all, or each bucket and each reshaped executor would draw the same masks again.
  RandomPosition position;

 private:
  static constexpr int kArenaSlot = -1;

  struct Slot {
    std::multiset<int64_t> claimed_bytes;
    int64_t taken_bytes = 0;  // By the last TakePooled.
  };

  int64_t LargestClaim(Context ctx, int slot);
  void GrowArena(const Plan& plan, Context ctx, NDArray& arena);

  Context ctx_;
  Engine& engine_;
  uint64_t turn_ = 0;
  bool expects_releases_ = false;
  std::map<Context, Device> devices_;
  NDArray loss_scale_;
  std::mutex mutex_;  // For slots_: an executor may be freed on any thread.
  std::map<std::pair<Context, int>, Slot> slots_;
};

// The first elements of `flat`, as an array of that shape.
NDArray FrontOf(const NDArray& flat, const Shape& shape);

}  // namespace shoal
