#include "engine/ledger.h"

#include <gmock/gmock.h>

#include <random>

namespace shoal {
namespace {

using enum Activity;
using testing::DoubleNear;
using testing::Pointwise;

Ledger::Clock::time_point At(int ms) {
  return Ledger::Clock::time_point(std::chrono::milliseconds(ms));
}

auto AreMs(double input, double compute, double exchange, double other) {
  return Pointwise(DoubleNear(1e-9),
                   std::vector{input / 1000, compute / 1000, exchange / 1000, other / 1000});
}

TEST(Ledger, WhatOverlapsWithComputeCostsNothing) {
  Ledger ledger(At(0));
  ledger.Begin(kCompute, At(10));
  ledger.Begin(kInput, At(20));
  ledger.Begin(kExchange, At(30));
  ledger.End(kInput, At(40));
  ledger.End(kCompute, At(50));
  ledger.End(kExchange, At(75));
  EXPECT_THAT(ledger.Read(At(80)).time.seconds, AreMs(0, 40, 25, 15));
}

TEST(Ledger, APauseBelongsToWhatEndsLast) {
  for (const auto& [first, last] : {std::pair(kInput, kExchange), std::pair(kExchange, kInput)}) {
    Ledger ledger(At(0));
    ledger.Begin(kInput, At(0));
    ledger.Begin(kExchange, At(0));
    ledger.End(first, At(30));
    ledger.Begin(first, At(31));  // That of a later step.
    ledger.End(last, At(70));
    ledger.Begin(kCompute, At(70));
    const TimeSpent time = ledger.Read(At(100)).time;
    EXPECT_NEAR(time[last], 0.07, 1e-9);
    EXPECT_EQ(time[first], 0);
  }
}

TEST(Ledger, AStallShowsBeforeItEnds) {
  Ledger ledger(At(0));
  ledger.Begin(kExchange, At(0));
  EXPECT_EQ(ledger.Read(At(100)).time.total(), 0);
  EXPECT_THAT(ledger.Read(At(3000)).time.seconds, AreMs(0, 0, 3000, 0));
}

TEST(Ledger, CountsEveryMomentOnceAndAllOfCompute) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Ledger ledger(At(0));
    std::vector<Activity> active;
    int now = 0;
    int computing = 0;
    for (int turn = 0; turn < 200 || !active.empty(); ++turn) {
      const int pause = static_cast<int>(random() % 20);
      now += pause;
      if (std::ranges::count(active, kCompute) > 0) computing += pause;
      if (random() % 5 == 0) ledger.Read(At(now));
      if (active.empty() || (turn < 200 && random() % 5 < 2)) {
        ledger.Begin(active.emplace_back(static_cast<Activity>(random() % 3)), At(now));
      } else {
        std::swap(active[random() % active.size()], active.back());
        ledger.End(active.back(), At(now));
        active.pop_back();
      }
    }
    const TimeSpent time = ledger.Read(At(now)).time;
    EXPECT_NEAR(time.total(), now / 1000.0, 1e-9);
    EXPECT_NEAR(time[kCompute], computing / 1000.0, 1e-9);
  }
}

TEST(Ledger, RoundsStandForStepsUntilOneIsReported) {
  Ledger ledger;
  ledger.CountRound();
  ledger.CountRound();
  EXPECT_EQ(ledger.Read().step, 2);
  ledger.FinishStep(41, 64);
  ledger.CountRound();
  const Totals totals = ledger.Read();
  EXPECT_EQ(std::tuple(totals.step, totals.steps, totals.samples), std::tuple(41, 1, 64));
}

}  // namespace
}  // namespace shoal
