#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>

#include "graph/plan.h"

namespace shoal {
namespace {

// For each step, the most transfers on any chain of dependent steps that leads to it from the start
// of the pass, or with `from_end` from it to the end.
std::vector<int> CountTransfers(const Plan& plan, std::span<const Plan::Step> steps,
                                bool from_end) {
  std::vector<int> counts(steps.size());
  std::vector<int> of_writers(plan.buffers.size());
  std::vector<int> of_users(plan.buffers.size());
  for (size_t visited = 0; visited < steps.size(); ++visited) {
    const size_t index = from_end ? steps.size() - 1 - visited : visited;
    int& count = counts[index];
    steps[index].ForEachOperand([&](const Plan::Operand& operand) {
      const bool writes = operand.request != OpRequest::kNull;
      count = std::max(count, (writes ? of_users : of_writers)[operand.buffer]);
    });
    if (steps[index].kind == Plan::Step::Kind::kTransfer) ++count;
    steps[index].ForEachOperand([&](const Plan::Operand& operand) {
      of_users[operand.buffer] = std::max(of_users[operand.buffer], count);
      if (operand.request != OpRequest::kNull) of_writers[operand.buffer] = count;
    });
  }
  return counts;
}

// Along a dependency the first count never falls and the second never rises, and one of them
// changes wherever the device does. So sorting by them keeps every dependency in order.
void OrderPass(const Plan& plan, std::span<Plan::Step> steps) {
  const std::vector<int> before = CountTransfers(plan, steps, /*from_end=*/false);
  const std::vector<int> after = CountTransfers(plan, steps, /*from_end=*/true);
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(steps[index].runs_last, before[index], -after[index], steps[index].ctx,
                      index);
  });
  std::vector<Plan::Step> sorted;
  sorted.reserve(steps.size());
  for (const size_t index : order) sorted.push_back(std::move(steps[index]));
  std::ranges::move(sorted, steps.begin());
}

}  // namespace

void OrderSteps(Plan& plan) {
  const std::span steps(plan.steps);
  OrderPass(plan, steps.first(plan.forward_steps));
  OrderPass(plan, steps.subspan(plan.forward_steps));
}

}  // namespace shoal
