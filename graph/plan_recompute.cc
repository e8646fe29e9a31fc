#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "graph/plan.h"

// Two choices decide what is computed again. Results that take much arithmetic for their size are
// kept. The rest of Forward is cut into blocks, and what passes from one block to another is kept
// too, so that no repetition reaches back further than its block. A few settings of each are
// planned in full, and the cheapest that saves enough wins.

namespace shoal {
namespace {

using Home = Plan::Buffer::Home;

constexpr double kWantedShare = 0.47;
// What moving an element through memory costs, in multiplications of a matrix product.
constexpr double kElementCost = 32;
constexpr size_t kMostThresholds = 6;
// A result this many times smaller than its step's largest, such as BatchNorm's mean, is kept.
constexpr int64_t kNegligibleRatio = 16;

// Roughly the multiplications for each element of the result: a row of each weight.
double Intensity(const Plan& plan, const Plan::Step& step) {
  double intensity = kElementCost;
  for (size_t slot = 1; slot < step.inputs.size(); ++slot) {
    const Shape& shape = plan.buffers[step.inputs[slot].buffer].spec.shape;
    const bool is_elementwise = shape == plan.buffers[step.outputs[0].buffer].spec.shape;
    if (shape.ndim() > 1 && !is_elementwise) {
      intensity += static_cast<double>(shape.Product(1, shape.ndim()));
    }
  }
  return intensity;
}

// What Forward does with each buffer.
struct Origin {
  int producer = Plan::kNone;  // Only if the buffer may be dropped.
  int last_reader = Plan::kNone;
  double intensity = 0;
};

std::vector<Origin> FindOrigins(const Plan& plan) {
  std::vector<Origin> origins(plan.buffers.size());
  std::vector<int> updaters(plan.buffers.size());
  for (int index = 0; index < plan.forward_steps; ++index) {
    for (const Plan::Operand& state : plan.steps[index].aux_states) ++updaters[state.buffer];
  }
  for (int index = 0; index < plan.forward_steps; ++index) {
    const Plan::Step& step = plan.steps[index];
    bool repeatable = step.is_repeatable;
    // Another operator may have changed a state by the time that this one is repeated.
    for (const Plan::Operand& state : step.aux_states) repeatable &= updaters[state.buffer] == 1;
    for (const Plan::Operand& input : step.inputs) {
      origins[input.buffer].last_reader = index;
      repeatable &= updaters[input.buffer] == 0;
    }
    int64_t largest = 0;
    for (const Plan::Operand& output : step.outputs) {
      largest = std::max(largest, plan.buffers[output.buffer].spec.size_bytes());
    }
    for (const Plan::Operand& output : step.outputs) {
      const Plan::Buffer& buffer = plan.buffers[output.buffer];
      if (repeatable && buffer.home == Home::kArena &&
          buffer.spec.size_bytes() > largest / kNegligibleRatio) {
        origins[output.buffer] = {index, index, Intensity(plan, step)};
      }
    }
  }
  return origins;
}

// For each step of Forward, the number of its block. A block makes about 1 / `blocks` of the bytes
// of `cheap`, and ends where the fewest of them are in use.
std::vector<int> CutBlocks(const Plan& plan, const std::vector<Origin>& origins,
                           const std::vector<int>& cheap, double blocks) {
  const int steps = plan.forward_steps;
  // Both are for the boundary before each step.
  std::vector<double> made(steps + 1);
  std::vector<double> crossing(steps + 1);
  for (const int buffer : cheap) {
    const auto bytes = static_cast<double>(plan.buffers[buffer].spec.size_bytes());
    made[origins[buffer].producer + 1] += bytes;
    crossing[origins[buffer].producer + 1] += bytes;
    crossing[origins[buffer].last_reader + 1] -= bytes;
  }
  for (int step = 1; step <= steps; ++step) {
    made[step] += made[step - 1];
    crossing[step] += crossing[step - 1];
  }

  const double block_bytes = made[steps] / blocks;
  std::vector<int> block_of(steps);
  for (int begin = 0, block = 0; begin < steps; ++block) {
    int end = begin + 1;
    while (end < steps && made[end] - made[begin] < block_bytes / 2) ++end;
    for (int later = end; later <= steps && made[later] - made[begin] <= 1.5 * block_bytes;
         ++later) {
      if (crossing[later] <= crossing[end]) end = later;
    }
    for (; begin < end; ++begin) block_of[begin] = block;
  }
  return block_of;
}

// Rewrites Backward so that it reads no dropped buffer, but a twin that is computed just before its
// first use. No step is repeated twice.
class Repeater {
 public:
  Repeater(Plan plan, const std::vector<Origin>& origins, std::vector<bool> dropped)
      : plan_(std::move(plan)),
        origins_(origins),
        dropped_(std::move(dropped)),
        twins_(plan_.buffers.size(), Plan::kNone) {
    std::vector<Plan::Step> backward(
        std::make_move_iterator(plan_.steps.begin() + plan_.forward_steps),
        std::make_move_iterator(plan_.steps.end()));
    plan_.steps.resize(plan_.forward_steps);
    for (Plan::Step& step : backward) {
      if (step.calls_backward) {
        for (auto* list : {&step.inputs, &step.outputs}) {
          for (Plan::Operand& operand : *list) operand.buffer = Restore(operand.buffer);
        }
      }
      plan_.steps.push_back(std::move(step));
    }
  }

  double cost() const { return cost_; }
  Plan Take() && { return std::move(plan_); }

 private:
  bool IsMissing(int buffer) const {
    return buffer != Plan::kNone && dropped_[buffer] && twins_[buffer] == Plan::kNone;
  }
  int Current(int buffer) const {
    return buffer != Plan::kNone && dropped_[buffer] ? twins_[buffer] : buffer;
  }

  int Restore(int buffer) {
    for (std::vector<int> wanted = {buffer}; !wanted.empty();) {
      const int next = wanted.back();
      if (!IsMissing(next)) {
        wanted.pop_back();
        continue;
      }
      for (const Plan::Operand& input : plan_.steps[origins_[next].producer].inputs) {
        if (IsMissing(input.buffer)) wanted.push_back(input.buffer);
      }
      if (wanted.back() == next) Repeat(origins_[next]);
    }
    return Current(buffer);
  }

  int AddTwin(int buffer) {
    const Plan::Buffer& original = plan_.buffers[buffer];
    plan_.buffers.push_back({original.name, original.spec, original.ctx});
    return twins_[buffer] = static_cast<int>(plan_.buffers.size()) - 1;
  }

  void Repeat(const Origin& origin) {
    Plan::Step step = plan_.steps[origin.producer];
    step.type = "repetition of " + step.type;
    const int64_t elements = plan_.buffers[step.outputs[0].buffer].spec.shape.size();
    cost_ += origin.intensity * static_cast<double>(elements);
    for (Plan::Operand& input : step.inputs) input.buffer = Current(input.buffer);
    for (Plan::Operand& output : step.outputs) output.buffer = AddTwin(output.buffer);
    if (step.workspace != Plan::kNone) step.workspace = AddTwin(step.workspace);
    for (auto& [operand, result] : step.inplace) {
      operand = Current(operand);
      result = twins_[result];
    }
    plan_.steps.push_back(std::move(step));
  }

  Plan plan_;
  const std::vector<Origin>& origins_;
  std::vector<bool> dropped_;  // This and the next are by buffer of the plan as it was given.
  std::vector<int> twins_;
  double cost_ = 0;
};

// The intensities up to which results might be dropped, evenly picked from those that occur.
std::vector<double> PickThresholds(const std::vector<Origin>& origins) {
  std::set<double> distinct;
  for (const Origin& origin : origins) {
    if (origin.producer != Plan::kNone) distinct.insert(origin.intensity);
  }
  std::vector<double> all(distinct.begin(), distinct.end());
  if (all.size() <= kMostThresholds) return all;
  std::vector<double> picked;
  picked.reserve(kMostThresholds);
  for (size_t i = 0; i < kMostThresholds; ++i) {
    picked.push_back(all[i * (all.size() - 1) / (kMostThresholds - 1)]);
  }
  return picked;
}

// Nothing is gained by dropping what the last block makes, as Backward starts there.
std::vector<bool> ChooseDropped(const Plan& plan, const std::vector<Origin>& origins,
                                double threshold, double blocks) {
  std::vector<int> cheap;
  for (int buffer = 0; buffer < std::ssize(origins); ++buffer) {
    const Origin& origin = origins[buffer];
    if (origin.producer != Plan::kNone && origin.intensity <= threshold) cheap.push_back(buffer);
  }
  const std::vector<int> block_of = CutBlocks(plan, origins, cheap, blocks);
  std::vector<bool> dropped(origins.size());
  for (const int buffer : cheap) {
    const int block = block_of[origins[buffer].producer];
    dropped[buffer] = block == block_of[origins[buffer].last_reader] && block != block_of.back();
  }
  return dropped;
}

int64_t ArenaBytes(Plan plan) {
  PlanMemory(plan);
  return plan.arena_bytes();
}

}  // namespace

void PlanRecomputation(Plan& plan) {
  if (std::ssize(plan.steps) == plan.forward_steps) return;
  const std::vector<Origin> origins = FindOrigins(plan);
  const int64_t plain_bytes = ArenaBytes(plan);
  const auto enough_bytes = static_cast<int64_t>(kWantedShare * static_cast<double>(plain_bytes));

  std::pair<int64_t, double> best_score = {plain_bytes, 0};
  std::optional<Plan> best;
  for (const double threshold : PickThresholds(origins)) {
    for (const double share : {0.25, 0.5, 1.0, 2.0}) {
      const double blocks = std::max(2.0, share * std::sqrt(plan.forward_steps));
      Repeater repeater(plan, origins, ChooseDropped(plan, origins, threshold, blocks));
      const double cost = repeater.cost();
      Plan candidate = std::move(repeater).Take();
      const std::pair score(std::max(ArenaBytes(candidate), enough_bytes), cost);
      if (score >= best_score) continue;
      best_score = score;
      best = std::move(candidate);
    }
  }
  if (best) plan = std::move(*best);
}

}  // namespace shoal
