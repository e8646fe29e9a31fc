#include "scheduler/placement.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <utility>

#include "engine/pipeline_slots.h"
#include "scheduler/step_estimate.h"

namespace shoal::protocol {
namespace {

// Parts, edges and devices that all estimates of one task visit: about a third of a second.
constexpr int64_t kSearchWork = 50'000'000;
constexpr int64_t kMovesPerGroupAndDevice = 1500;
constexpr int64_t kMovesPerRestart = 4000;

// Whatever fits is better than whatever does not.
using Merit = std::pair<double, double>;

// Cuts the groups into runs for several lists of devices, and then anneals from the best of those.
class Search {
 public:
  explicit Search(const PlacementCase& of) : case_(of), estimate_(of), sums_(of.fixed.size()) {
    for (Sum& sum : sums_) sum.seconds.resize(of.devices.size());
    for (const PlacementCase::Part& part : of.parts) {
      Sum& sum = sums_[part.group];
      sum.fixed_bytes += part.fixed_bytes;
      sum.kept_bytes += part.kept_bytes;
      sum.scratch_bytes = std::max(sum.scratch_bytes, part.scratch_bytes);
      std::ranges::transform(sum.seconds, part.seconds, sum.seconds.begin(), std::plus());
      needed_bytes_ += part.fixed_bytes + part.kept_bytes;
    }
    for (int group = 0; group < std::ssize(sums_); ++group) {
      if (of.fixed[group] == PlacementCase::kFree) free_groups_.push_back(group);
    }
  }

  void Run(int64_t work) {
    if (free_groups_.empty()) return static_cast<void>(Try(case_.fixed));
    TryChains();
    const int64_t size =
        std::ssize(case_.parts) + std::ssize(case_.edges) + std::ssize(case_.devices);
    const int64_t moves =
        std::min(work / (size + std::ssize(sums_)),
                 kMovesPerGroupAndDevice * std::ssize(free_groups_) * std::ssize(case_.devices));
    const int64_t length = std::max<int64_t>(kMovesPerRestart, 100 * std::ssize(free_groups_));
    for (int64_t left = moves; left > 0; left -= length) Anneal(std::min(left, length));
  }

  const std::vector<int>& best() const { return best_; }
  Merit best_merit() const { return best_merit_; }

 private:
  struct Sum {
    double fixed_bytes = 0;
    double kept_bytes = 0;
    double scratch_bytes = 0;
    std::vector<double> seconds;
  };

  // Returns a cost that leads the search through placements that do not fit, and out again.
  double Try(const std::vector<int>& devices) {
    estimate_.Update(devices);
    const Merit merit(estimate_.missing_bytes(), estimate_.seconds());
    if (best_.empty() || merit < best_merit_) {
      best_ = devices;
      best_merit_ = merit;
    }
    const double excess = merit.first / needed_bytes_;
    return merit.second * (excess > 0 ? 1.2 + 20 * excess : 1);
  }

  // Gives each device of the chain in turn all that it can do in `seconds` and hold. The last takes
  // what is left; returns whether that was within its limits too.
  bool Fill(std::span<const int> chain, double seconds, std::vector<int>& devices) const {
    size_t link = 0;
    double busy = 0;
    double bytes = 0;
    bool fits = true;
    for (size_t group = 0; group < sums_.size(); ++group) {
      const Sum& sum = sums_[group];
      for (;; ++link, busy = bytes = 0) {
        const int slots =
            CountSlots(static_cast<int>(chain.size() - 1 - link), case_.micro_batches);
        busy += sum.seconds[chain[link]];
        bytes += sum.fixed_bytes + slots * sum.kept_bytes;
        const double free = case_.devices[chain[link]].free_bytes - slots * sum.scratch_bytes;
        if (busy <= seconds && bytes <= free) break;
        if (link + 1 < chain.size()) continue;
        fits = false;
        break;
      }
      devices[group] =
          case_.fixed[group] == PlacementCase::kFree ? chain[link] : case_.fixed[group];
    }
    return fits;
  }

  void TryChain(std::span<const int> chain, double most_seconds) {
    std::vector<int> devices(sums_.size());
    double too_little = 0;
    double enough = most_seconds * 1.001;
    for (int step = 0; step < 24; ++step) {
      const double middle = (too_little + enough) / 2;
      (Fill(chain, middle, devices) ? enough : too_little) = middle;
    }
    Fill(chain, enough, devices);
    Try(devices);
  }

  void TryChains() {
    std::vector<double> totals(case_.devices.size());
    for (const Sum& sum : sums_)
      std::ranges::transform(totals, sum.seconds, totals.begin(), std::plus());
    std::vector<int> by_rank(totals.size());
    std::iota(by_rank.begin(), by_rank.end(), 0);
    std::vector<int> by_speed = by_rank;
    std::ranges::stable_sort(by_speed, {}, [&](int device) { return totals[device]; });
    std::vector<int> by_memory = by_rank;
    std::ranges::stable_sort(by_memory, {}, [&](int at) { return -case_.devices[at].free_bytes; });
    for (size_t count = totals.size(); count > 0; count -= 1 + count / 8) {
      for (const std::vector<int>* order : {&by_rank, &by_speed, &by_memory}) {
        // Neighbouring ranks tend to share a host.
        std::vector<int> chain(order->begin(), order->begin() + count);
        std::ranges::sort(chain);
        TryChain(chain, std::ranges::max(totals));
      }
    }
  }

  int Below(size_t count) { return static_cast<int>(random_() % count); }

  void Move(std::vector<int>& devices) {
    const int count = std::ssize(free_groups_);
    const auto device_of = [&](int index) -> int& { return devices[free_groups_[index]]; };
    int index = Below(count);
    const int other = Below(case_.devices.size());
    switch (Below(6)) {
      case 0:
        device_of(index) = other;
        return;
      case 1:
        return std::swap(device_of(index), device_of(Below(count)));
      case 2:  // A run of groups.
        for (const int end = index + Below(count - index); index <= end; ++index) {
          device_of(index) = other;
        }
        return;
      case 3:  // Two devices trade all their groups.
        for (int at = 0, own = device_of(index); at < count; ++at) {
          int& device = device_of(at);
          device = device == own ? other : device == other ? own : device;
        }
        return;
      default:  // The next border moves by one group, either way.
        while (index + 2 < count && device_of(index) == device_of(index + 1)) ++index;
        const int next = std::min(index + 1, count - 1);
        Below(2) == 0 ? device_of(index) = device_of(next) : device_of(next) = device_of(index);
    }
  }

  void Anneal(int64_t moves) {
    std::vector<int> current = best_;
    double cost = Try(current);
    // Among many groups, one move changes little.
    double heat = 0.3 * std::min(1.0, 64 / std::pow(static_cast<double>(free_groups_.size()), 2));
    const double cooling = std::pow(0.01, 1 / static_cast<double>(moves));
    std::vector<int> moved;
    for (int64_t move = 0; move < moves; ++move, heat *= cooling) {
      moved = current;
      Move(moved);
      const double moved_cost = Try(moved);
      const double chance = (Below(1U << 20U) + 1) * 0x1p-20;
      if (moved_cost > cost * (1 - heat * std::log(chance))) continue;
      current.swap(moved);
      cost = moved_cost;
    }
  }

  const PlacementCase& case_;
  StepEstimate estimate_;
  std::vector<Sum> sums_;  // By group.
  double needed_bytes_ = 1;
  std::vector<int> free_groups_;
  std::mt19937 random_;  // With its default seed.
  std::vector<int> best_;
  Merit best_merit_;
};

}  // namespace

Placement ChoosePlacement(const PlacementTask& task) {
  Placement chosen;
  Merit chosen_merit;
  for (int index = 0; index < std::ssize(task.cases); ++index) {
    Search search(task.cases[index]);
    search.Run(kSearchWork / std::ssize(task.cases));
    if (index > 0 && search.best_merit() >= chosen_merit) continue;
    chosen = {index, search.best()};
    chosen_merit = search.best_merit();
  }
  return chosen;
}

}  // namespace shoal::protocol
