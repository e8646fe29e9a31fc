#include <algorithm>
#include <array>

#include "ops/optimizer_kernels.h"
#include "ops/parallel.h"
#include "ops/update_denormals.h"

namespace shoal {
namespace {

template <class Rule>
void UpdateRange(Rule rule, Rates rates, WeightUpdate update, int64_t begin, int64_t end) {
#pragma GCC ivdep
  for (int64_t i = begin; i < end; ++i) {
    std::array<float, Rule::kStates + 1> states{};
    for (int s = 0; s < Rule::kStates; ++s) states[s] = update.states[s * update.size + i];
    rule(rates, update.gradient[i], update.weight[i], states.data());
    for (int s = 0; s < Rule::kStates; ++s) update.states[s * update.size + i] = states[s];
  }
}

// Each thread takes the same share of every weight, and so keeps it in its own cache.
template <class Rule>
void Apply(const Rule& rule, std::span<const WeightUpdate> updates, std::span<const Rates> rates,
           const Norms& norms) {
  constexpr int64_t kShares = 1024;
  int64_t total = 0;
  for (const WeightUpdate& update : updates) total += update.size;
  ParallelRanges(kShares, total / kShares, [=](int64_t first_share, int64_t end_share) {
    [[maybe_unused]] const ScopedFlushDenormals flush;
    for (int64_t u = 0; u < std::ssize(updates); ++u) {
      Rule scaled_rule = rule;
      Rates scaled_rates = rates[u];
      norms.Scale(u, scaled_rule, scaled_rates);
      const int64_t size = updates[u].size;
      UpdateRange(scaled_rule, scaled_rates, updates[u], size * first_share / kShares,
                  size * end_share / kShares);
    }
  });
}

// A fixed number of running sums, so that the order is the same for vectors of any width.
template <class Square>
Squares MeasureBlock(Square square, Rates rates, WeightUpdate update, int64_t block) {
  constexpr int kLanes = 16;
  std::array<double, kLanes> values{};
  std::array<double, kLanes> steps{};
  const auto add = [&](int64_t first, int64_t lanes) {
#pragma omp simd
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const auto [value, step] =
          square(rates, update.gradient, update.weight, update.states, update.size, first + lane);
      values[lane] += value;
      steps[lane] += step;
    }
  };
  int64_t i = block * kNormBlockElements;
  const int64_t end = std::min(update.size, i + kNormBlockElements);
  for (; i + kLanes <= end; i += kLanes) add(i, kLanes);
  add(i, end - i);
  Squares sum{};
  for (int lane = 0; lane < kLanes; ++lane) sum += {values[lane], steps[lane]};
  return sum;
}

template <class Square>
Squares MeasureRun(Square square, Rates rates, WeightUpdate update, Squares* blocks) {
  const int64_t count = (update.size + kNormBlockElements - 1) / kNormBlockElements;
  ParallelRanges(count, kNormBlockElements, [=](int64_t begin, int64_t end) {
    [[maybe_unused]] const ScopedFlushDenormals flush;
    for (int64_t b = begin; b < end; ++b) blocks[b] = MeasureBlock(square, rates, update, b);
  });
  constexpr int64_t kPieceBlocks = Optimizer::kPieceElements / kNormBlockElements;
  Squares sum{};
  for (int64_t first = 0; first < count; first += kPieceBlocks) {
    Squares piece{};
    for (int64_t b = first; b < std::min(count, first + kPieceBlocks); ++b) piece += blocks[b];
    sum += piece;
  }
  return sum;
}

}  // namespace

void ApplyRuleCpu(const UpdateRule& rule, std::span<const WeightUpdate> updates,
                  std::span<const Rates> rates, const Norms& norms) {
  std::visit([&](const auto& chosen) { Apply(chosen, updates, rates, norms); }, rule);
}

void MeasureCpu(const Measure& measure, std::span<const WeightUpdate> updates,
                std::span<const Rates> rates, Squares* scratch, double* total) {
  double sum = 0;
  for (size_t u = 0; u < updates.size(); ++u) {
    scratch[u] = std::visit(
        [&](auto square) {
          return MeasureRun(square, rates[u], updates[u], scratch + updates.size());
        },
        measure);
    sum += scratch[u].values;
  }
  if (total != nullptr) *total = sum;
}

}  // namespace shoal
