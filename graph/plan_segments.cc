#include <set>
#include <unordered_set>
#include <utility>

#include "graph/plan.h"

namespace shoal {
namespace {

using Home = Plan::Buffer::Home;

Plan::Segment MakeSegment(const Plan& plan, int begin, int end) {
  std::set<int> reads;
  std::set<int> writes;
  for (int step = begin; step < end; ++step) {
    plan.steps[step].ForEachOperand([&](const Plan::Operand& operand) {
      if (plan.buffers[operand.buffer].home == Home::kArena) return;
      const bool overwrites = operand.request == OpRequest::kWrite;
      if (!overwrites && !writes.contains(operand.buffer)) reads.insert(operand.buffer);
      if (operand.request != OpRequest::kNull) writes.insert(operand.buffer);
    });
  }
  return {begin, end, {reads.begin(), reads.end()}, {writes.begin(), writes.end()}};
}

// Walks the steps from `first` towards `stop`, and ends a segment before the step that would take
// the bytes of its `counted` buffers past a bucket. Returns the cuts in the order met.
std::vector<int> FindCuts(const Plan& plan, int first, int stop, std::unordered_set<int> counted,
                          int64_t bucket_bytes) {
  const int direction = first < stop ? 1 : -1;
  std::vector<int> cuts;
  int64_t held = 0;
  for (int step = first; step != stop; step += direction) {
    int64_t bytes = 0;
    plan.steps[step].ForEachOperand([&](const Plan::Operand& operand) {
      if (counted.erase(operand.buffer) > 0)
        bytes += plan.buffers[operand.buffer].spec.size_bytes();
    });
    if (held > 0 && bytes > 0 && held + bytes > bucket_bytes) {
      cuts.push_back(step);
      held = 0;
    }
    held += bytes;
  }
  return cuts;
}

// These mark, in `starts`, the steps that begin a segment.

void CutAtBuckets(const Plan& plan, int64_t bucket_bytes, std::vector<bool>& starts) {
  std::unordered_set<int> gradients;
  std::unordered_set<std::string> trained;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (plan.buffers[buffer].home != Home::kGradient) continue;
    gradients.insert(buffer);
    trained.insert(plan.buffers[buffer].name);
  }
  std::unordered_set<int> weights;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    const Plan::Buffer& candidate = plan.buffers[buffer];
    if (candidate.home == Home::kArgument && trained.contains(candidate.name))
      weights.insert(buffer);
  }

  // Forward is cut just before the first use of a weight.
  for (const int step : FindCuts(plan, 0, plan.forward_steps, std::move(weights), bucket_bytes)) {
    starts[step] = true;
  }
  // Backward is cut just after the last write of a gradient, so it is walked from its end.
  const int last = static_cast<int>(plan.steps.size()) - 1;
  for (const int step :
       FindCuts(plan, last, plan.forward_steps - 1, std::move(gradients), bucket_bytes)) {
    starts[step + 1] = true;
  }
}

// A value leaves as soon as it is made, and nothing waits for it before its first reader.
void CutAtDevices(const Plan& plan, std::vector<bool>& starts) {
  std::vector<int> writers(plan.buffers.size(), Plan::kNone);
  std::vector<bool> arriving(plan.buffers.size());
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Plan::Step& step = plan.steps[index];
    if (index > 0 && step.ctx != plan.steps[index - 1].ctx) starts[index] = true;
    if (step.kind != Plan::Step::Kind::kKernel) starts[index] = starts[index + 1] = true;
    if (step.kind == Plan::Step::Kind::kTransfer) {
      if (const int writer = writers[step.inputs[0].buffer]; writer != Plan::kNone) {
        starts[writer + 1] = true;
      }
      arriving[step.outputs[0].buffer] = true;
      continue;
    }
    step.ForEachOperand([&](const Plan::Operand& operand) {
      if (arriving[operand.buffer]) starts[index] = true;
      arriving[operand.buffer] = false;
      if (operand.request != OpRequest::kNull) writers[operand.buffer] = index;
    });
  }
}

}  // namespace

void PlanSegments(Plan& plan, int64_t bucket_bytes, bool stepwise) {
  std::vector<bool> starts(plan.steps.size() + 1, stepwise);
  starts[plan.forward_steps] = starts.back() = true;
  CutAtBuckets(plan, bucket_bytes, starts);
  CutAtDevices(plan, starts);

  std::set<Context> started;
  for (int begin = 0, end = 1; end <= std::ssize(plan.steps); ++end) {
    if (!starts[end]) continue;
    const Plan::Step& first = plan.steps[begin];
    const bool is_forward = begin < plan.forward_steps;
    Plan::Segment segment = MakeSegment(plan, std::exchange(begin, end), end);
    segment.starts_arena =
        is_forward && first.kind != Plan::Step::Kind::kTransfer && started.insert(first.ctx).second;
    (is_forward ? plan.forward_segments : plan.backward_segments).push_back(std::move(segment));
  }
}

}  // namespace shoal
