#include <algorithm>
#include <map>
#include <set>

#include <shoal/engine/error.h>

#include "engine/rounding.h"
#include "graph/plan.h"

namespace shoal {
namespace {

constexpr int64_t kAlignmentBytes = 256;
constexpr int64_t kLargestArenaBytes = int64_t{1} << 60;

// Hands out ranges of an arena that grows at its end: the smallest gap that fits.
class RangeAllocator {
 public:
  int64_t Take(int64_t bytes) {
    int64_t offset = size_;
    if (const auto fit = gaps_by_size_.lower_bound({bytes, 0}); fit != gaps_by_size_.end()) {
      offset = fit->second;
    } else if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      offset = gaps_.rbegin()->first;
    }
    if (const int64_t left = RemoveGap(offset) - bytes; left > 0) AddGap(offset + bytes, left);
    size_ = std::max(size_, offset + bytes);
    Require(size_ <= kLargestArenaBytes, "the graph needs more than 2^60 bytes; check its shapes");
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    bytes += RemoveGap(offset + bytes);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += RemoveGap(offset);
      }
    }
    AddGap(offset, bytes);
  }

  int64_t size() const { return size_; }

 private:
  void AddGap(int64_t offset, int64_t bytes) {
    gaps_.emplace(offset, bytes);
    gaps_by_size_.emplace(bytes, offset);
  }

  // Returns the size of the gap that started at `offset`, or 0.
  int64_t RemoveGap(int64_t offset) {
    const auto gap = gaps_.extract(offset);
    if (!gap) return 0;
    gaps_by_size_.erase({gap.mapped(), offset});
    return gap.mapped();
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> gaps_by_size_;
};

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Plan& plan) : plan_(plan), lives_(plan.buffers.size()) {
    for (int index = 0; index < std::ssize(plan.steps); ++index) {
      plan.steps[index].ForEachOperand([&](const Plan::Operand& operand) {
        Life& life = lives_[operand.buffer];
        life.uses_in_last_step = life.last_step == index ? life.uses_in_last_step + 1 : 1;
        life.last_step = index;
      });
    }
  }

  void Run() {
    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      Plan::Step& step = plan_.steps[index];
      plan_.arenas.try_emplace(step.ctx);
      if (index == plan_.forward_steps) {
        for (const int head : plan_.head_gradients) Place(index, head);
      }
      for (const auto& [operand, result] : step.inplace) TryInplace(index, operand, result);
      step.ForEachOperand([&](const Plan::Operand& operand) { Place(index, operand.buffer); });
      step.ForEachOperand([&](const Plan::Operand& operand) {
        if (!Is(operand.buffer, Stage::kLive) || lives_[operand.buffer].last_step != index) return;
        const Plan::Buffer& buffer = plan_.buffers[operand.buffer];
        allocators_[buffer.ctx].Give(buffer.offset, BytesOf(operand.buffer));
        lives_[operand.buffer].stage = Stage::kEnded;
      });
    }
  }

 private:
  enum class Stage { kUnplaced, kLive, kEnded };
  struct Life {
    Stage stage = Stage::kUnplaced;
    int last_step = Plan::kNone;
    int uses_in_last_step = 0;
  };

  bool Is(int buffer, Stage stage) const {
    return buffer != Plan::kNone && plan_.buffers[buffer].home == Plan::Buffer::Home::kArena &&
           lives_[buffer].stage == stage;
  }

  int64_t BytesOf(int buffer) const {
    return RoundUp(plan_.buffers[buffer].spec.size_bytes(), kAlignmentBytes);
  }

  void Place(int index, int buffer) {
    if (!Is(buffer, Stage::kUnplaced)) return;
    const Context ctx = plan_.buffers[buffer].ctx;
    RangeAllocator& allocator = allocators_[ctx];
    plan_.buffers[buffer].offset = allocator.Take(BytesOf(buffer));
    lives_[buffer].stage = Stage::kLive;
    Plan::Arena& arena = plan_.arenas[ctx];
    if (allocator.size() > arena.bytes) arena = {allocator.size(), index};
  }

  void TryInplace(int index, int operand, int result) {
    if (!Is(operand, Stage::kLive) || !Is(result, Stage::kUnplaced)) return;
    const TensorSpec& from = plan_.buffers[operand].spec;
    const TensorSpec& to = plan_.buffers[result].spec;
    if (lives_[operand].last_step != index || lives_[operand].uses_in_last_step > 1 ||
        from.size_bytes() != to.size_bytes() || from.dtype != to.dtype) {
      return;
    }
    plan_.buffers[result].offset = plan_.buffers[operand].offset;
    lives_[operand].stage = Stage::kEnded;
    lives_[result].stage = Stage::kLive;
    Plan::Step& step = plan_.steps[index];
    for (Plan::Operand& written : step.calls_backward ? step.input_grads : step.outputs) {
      if (written.buffer == result) written.request = OpRequest::kWriteInplace;
    }
  }

  Plan& plan_;
  std::vector<Life> lives_;  // By buffer.
  std::map<Context, RangeAllocator> allocators_;
};

}  // namespace

int64_t Plan::arena_bytes() const {
  int64_t bytes = 0;
  for (const auto& [ctx, arena] : arenas) bytes += arena.bytes;
  return bytes;
}

void PlanMemory(Plan& plan) { MemoryPlanner(plan).Run(); }

}  // namespace shoal
