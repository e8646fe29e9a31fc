#include "watch/diagnosis.h"

#include <algorithm>
#include <array>
#include <vector>

namespace shoal {
namespace {

// Less than this is not worth a change of settings, and may be noise.
constexpr double kNotableShare = 0.2;

double MedianOfOthers(const std::vector<TimeSpent>& shares, int rank, Activity activity) {
  std::vector<double> values;
  for (int other = 0; other < std::ssize(shares); ++other) {
    if (other != rank) values.push_back(shares[other][activity]);
  }
  if (values.empty()) return shares[rank][activity];
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

const char* NameOf(Diagnosis::Cause cause) {
  constexpr std::array kNames = {"compute", "input", "network", "worker", "other"};
  return kNames[static_cast<size_t>(cause)];
}

Diagnosis Diagnose(std::span<const TimeSpent> workers) {
  std::vector<TimeSpent> shares(workers.size());
  std::ranges::transform(workers, shares.begin(), &TimeSpent::ToShares);
  const auto wait_of = [](const TimeSpent& time) { return time[Activity::kExchange]; };
  const auto slowest = std::ranges::min_element(shares, {}, wait_of);
  TimeSpent sum;
  for (const TimeSpent& share : shares) sum += share;
  const TimeSpent mean = sum.ToShares();
  Diagnosis found{.input = mean[Activity::kInput],
                  .compute = mean[Activity::kCompute],
                  .network = wait_of(*slowest),
                  .waiting = std::max(0.0, wait_of(mean) - wait_of(*slowest)),
                  .other = mean[Activity::kOther],
                  .slowest = static_cast<int>(slowest - shares.begin())};

  const double lag = MedianOfOthers(shares, found.slowest, Activity::kExchange) - found.network;
  const double input = (*slowest)[Activity::kInput];
  const double extra_input = input - MedianOfOthers(shares, found.slowest, Activity::kInput);
  found.holds_up_others = lag >= kNotableShare;
  const auto consider = [&found](Diagnosis::Cause cause, double cost) {
    if (cost < std::max(kNotableShare, found.cost)) return;
    found.cause = cause;
    found.cost = cost;
  };
  // A worker that lags because of its reader is a matter of input.
  if (extra_input < lag / 2) consider(Diagnosis::Cause::kWorker, lag);
  consider(Diagnosis::Cause::kNetwork, found.network);
  consider(Diagnosis::Cause::kInput, input);
  if (found.other > found.compute) consider(Diagnosis::Cause::kOther, found.other);
  if (found.cause == Diagnosis::Cause::kCompute) found.cost = (*slowest)[Activity::kCompute];
  return found;
}

}  // namespace shoal
