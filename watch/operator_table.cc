#include "watch/operator_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "engine/printable.h"

namespace shoal {
namespace {

constexpr size_t kMostRows = 10;

struct Cost {
  double total_us() const { return forward_us + backward_us; }

  std::string type;
  int64_t calls = 0;
  double forward_us = 0;
  double backward_us = 0;
  std::map<std::string, double> us_by_name;
};

std::vector<Cost> SumByType(const protocol::JobProfile& job) {
  std::map<std::string, Cost> by_type;
  for (const auto& [process, profile] : job) {
    if (process.first != Role::kWorker) continue;
    for (const Profile::Label& label : profile.labels) {
      const bool backward = label.kind == SpanKind::kBackward;
      if (!backward && label.kind != SpanKind::kForward && label.kind != SpanKind::kUpdate)
        continue;
      Cost& cost = by_type[label.type];
      // The executor's own steps have types such as "conversion of", which a name completes.
      cost.type = label.type.substr(0, label.type.rfind(" of"));
      cost.calls += label.count;
      (backward ? cost.backward_us : cost.forward_us) += label.total_us;
      cost.us_by_name[label.name] += label.total_us;
    }
  }
  std::vector<Cost> costs;
  costs.reserve(by_type.size());
  for (auto& [type, cost] : by_type) costs.push_back(std::move(cost));
  std::ranges::sort(costs, std::greater(), &Cost::total_us);
  return costs;
}

}  // namespace

std::vector<std::string> TabulateCostliestOperators(const protocol::JobProfile& job) {
  std::vector<Cost> costs = SumByType(job);
  if (costs.empty()) return {};
  double total_us = 0;
  for (const Cost& cost : costs) total_us += cost.total_us();
  costs.resize(std::min(costs.size(), kMostRows));
  std::vector<std::string> lines = {fmt::format("{:<24} {:>6} {:>11} {:>11} {:>9}  {}", "operator",
                                                "share", "forward ms", "backward ms", "calls",
                                                "costliest")};
  for (const Cost& cost : costs) {
    const auto costliest =
        std::ranges::max_element(cost.us_by_name, {}, [](const auto& node) { return node.second; });
    lines.push_back(fmt::format("{:<24} {:>5.1f}% {:>11.1f} {:>11.1f} {:>9}  {}",
                                Printable(cost.type), 100 * cost.total_us() / total_us,
                                cost.forward_us / 1000, cost.backward_us / 1000, cost.calls,
                                Printable(costliest->first)));
  }
  return lines;
}

}  // namespace shoal
