#include "graph/shared_memory.h"

#include <algorithm>

#include <shoal/engine/error.h>

#include "engine/storage.h"

namespace shoal {
namespace {

// Frees a host array once pending tasks are done with it, instead of leaving it in the pool. A
// GPU's stays there until memory runs out, because freeing it would wait for the GPU.
void Retire(NDArray array) {
  if (array.is_null() || array.ctx().type != DeviceType::kCpu) return;
  Engine& engine = array.engine();
  Task task{.writes = {array.var()}, .lane = Lane::kInline};
  engine.Push(std::move(task),
              [last = std::make_shared<NDArray>(std::move(array))](const RunContext& /*run*/) {
                const int64_t bytes = last->size_bytes();
                *last = {};
                TrimHostPool(bytes);
              });
}

}  // namespace

NDArray FrontOf(const NDArray& flat, const Shape& shape) {
  return flat.Slice(0, shape.size()).Reshape(shape);
}

SharedMemory::Claim::Claim(std::shared_ptr<SharedMemory> memory, const Plan& plan)
    : memory_(std::move(memory)) {
  const std::lock_guard lock(memory_->mutex_);
  const auto claim = [this](Context ctx, int slot, int64_t bytes) {
    std::multiset<int64_t>& claims = memory_->slots_[{ctx, slot}].claimed_bytes;
    entries_.emplace_back(&claims, claims.insert(bytes));
  };
  for (const auto& [ctx, arena] : plan.arenas) claim(ctx, kArenaSlot, arena.bytes);
  for (const int index : plan.pooled) {
    const Plan::Buffer& buffer = plan.buffers[index];
    claim(buffer.ctx, buffer.slot, buffer.spec.size_bytes());
  }
}

SharedMemory::Claim::~Claim() {
  const std::lock_guard lock(memory_->mutex_);
  for (const auto& [claims, entry] : entries_) claims->erase(entry);
}

int64_t SharedMemory::LargestClaim(Context ctx, int slot) {
  const std::lock_guard lock(mutex_);
  return *slots_.at({ctx, slot}).claimed_bytes.rbegin();
}

uint64_t SharedMemory::BeginTurn(const Plan& plan) {
  ++turn_;
  for (const auto& [ctx, needed] : plan.arenas) {
    Device& device = devices_[ctx];
    if (device.step_state.is_null()) {
      device.step_state = NDArray({sizeof(StepState)}, ctx, DType::kUint8, engine_);
    }
    if (device.arena.is_null() || device.arena.size() < needed.bytes) {
      GrowArena(plan, ctx, device.arena);
    }
  }
  return turn_;
}

void SharedMemory::GrowArena(const Plan& plan, Context ctx, NDArray& arena) {
  Retire(std::exchange(arena, {}));
  const Plan::Arena& needed = plan.arenas.at(ctx);
  // A sibling that is too large for the device must not stop the others.
  for (int64_t bytes = LargestClaim(ctx, kArenaSlot); arena.is_null(); bytes = needed.bytes) {
    try {
      arena = NDArray({std::max<int64_t>(bytes, 1)}, ctx, DType::kUint8, engine_);
    } catch (const Error& error) {
      const Plan::Step& step = plan.steps.at(needed.peak_step);
      Require(bytes > needed.bytes, error.what(), ", for intermediate values that peak at ",
              step.calls_backward ? "the gradient of " : "", step.type, " '", step.name,
              "'; try a smaller batch");
    }
  }
}

NDArray SharedMemory::TakePooled(const Plan::Buffer& buffer) {
  const TensorSpec& spec = buffer.spec;
  const int64_t needed = spec.size_bytes();
  int64_t bytes = expects_releases_ ? LargestClaim(buffer.ctx, buffer.slot) : needed;
  {
    const std::lock_guard lock(mutex_);
    const int64_t before = std::exchange(slots_.at({buffer.ctx, buffer.slot}).taken_bytes, bytes);
    const bool outgrown = expects_releases_ && before > 0 && before < bytes;
    if (outgrown && buffer.ctx.type == DeviceType::kCpu) TrimHostPool(before);
  }
  for (;; bytes = needed) {
    try {
      return FrontOf(NDArray({bytes / SizeOf(spec.dtype)}, buffer.ctx, spec.dtype, engine_),
                     spec.shape);
    } catch (const Error& error) {
      Require(bytes > needed, "output '", buffer.name, "': ", error.what());
    }
  }
}

NDArray SharedMemory::LossScale(const Plan::Buffer& buffer) {
  if (loss_scale_.is_null()) {
    loss_scale_ = NDArray(buffer.spec.shape, buffer.ctx, buffer.spec.dtype, engine_);
    loss_scale_.SetZero();
  }
  return loss_scale_;
}

}  // namespace shoal
