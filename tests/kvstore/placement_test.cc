#include <algorithm>

#include "kvstore/courier.h"
#include "scheduler/step_estimate.h"
#include "support/expect.h"
#include "support/placement_cases.h"

namespace shoal::protocol {
namespace {

using test::FailsWith;
using testing::ElementsAre;

// Equal devices with free links, and a chain of equal groups of 1 s and 100 bytes.
PlacementCase Chain(int groups, int devices, int micro_batches) {
  PlacementCase chain{micro_batches, std::vector(groups, PlacementCase::kFree)};
  const std::vector<double> zeros(devices);
  chain.devices.assign(devices, {1e9, 0, 0, zeros, zeros});
  for (int group = 0; group < groups; ++group) {
    chain.parts.push_back({group, 100, 100, 0, 0, std::vector<double>(devices, 1)});
    if (group > 0) chain.edges.push_back({group - 1, group, 1, 2});
  }
  return chain;
}

TEST(StepEstimate, APipelineTakesItsMicroBatchesAndOneFill) {
  PlacementCase chain = Chain(4, 2, 8);
  chain.parts[0].kept_bytes = chain.parts[3].kept_bytes = 10;
  StepEstimate estimate(chain);
  estimate.Update(std::vector{0, 0, 1, 1});
  EXPECT_EQ(estimate.seconds(), 2 * (8 + 1));
  // The first stage holds three micro-batches, and the last one.
  EXPECT_EQ(estimate.DeviceBytes(0), 200 + 3 * (10 + 1));
  EXPECT_EQ(estimate.DeviceBytes(1), 200 + 10 + 2);
  chain.devices[0].seconds_per_byte[1] = 5;
  estimate.Update(std::vector{0, 0, 1, 1});
  EXPECT_EQ(estimate.seconds(), 4 + 2 * 5 + 7 * 5);
}

TEST(Placement, IsWithinFivePercentOfTheBestOfAll) {
  int fitting = 0;
  for (uint32_t seed = 0; seed < 60; ++seed) {
    const int groups = 4 + static_cast<int>(seed % 5);
    const int devices = 2 + static_cast<int>(seed % 3);
    PlacementTask task{{RandomPlacementCase(seed, groups, devices)}};
    const std::vector<int>& fixed = task.cases[0].fixed;
    const auto keeps_fixed = [&](const std::vector<int>& places) {
      return std::ranges::equal(fixed, places,
                                [](int wish, int at) { return wish < 0 || wish == at; });
    };
    StepEstimate estimate(task.cases[0]);
    double best = INFINITY;
    std::vector<int> places(groups);
    for (int carry = 0; carry < groups;) {
      estimate.Update(places);
      if (estimate.missing_bytes() == 0 && keeps_fixed(places))
        best = std::min(best, estimate.seconds());
      for (carry = 0; carry < groups && ++places[carry] == devices;) places[carry++] = 0;
    }
    const Placement chosen = ChoosePlacement(PlacementTask::Read(task.Write()));
    estimate.Update(chosen.devices);
    EXPECT_TRUE(keeps_fixed(chosen.devices)) << "seed " << seed;
    ASSERT_EQ(estimate.missing_bytes() == 0, std::isfinite(best)) << "seed " << seed;
    EXPECT_LE(estimate.seconds(), 1.05 * best) << "seed " << seed;
    fitting += std::isfinite(best) ? 1 : 0;
  }
  EXPECT_GE(fitting, 40);
}

TEST(Placement, TakesReplicasUnlessTheyDoNotFitOrTheirSumsAreSlow) {
  PlacementTask task{{Chain(2, 1, 4), Chain(2, 2, 4)}};
  for (PlacementCase::Part& part : task.cases[0].parts) part.seconds = {0.5};
  EXPECT_EQ(ChoosePlacement(task).chosen_case, 0);
  task.cases[0].devices[0].sum_seconds_per_byte = 0.01;
  EXPECT_EQ(ChoosePlacement(task).chosen_case, 1);
  task.cases[0].devices[0] = {199, 0, 0, {0}, {0}};
  EXPECT_THAT(ChoosePlacement(task).devices, ElementsAre(0, 1));
}

TEST(Placement, ATaskThatIsCutOffOrInconsistentIsRefused) {
  PlacementTask task{{Chain(3, 2, 1)}};
  const std::vector<double> numbers = task.Write();
  for (size_t size = 0; size < numbers.size(); ++size) {
    EXPECT_THAT([&] { PlacementTask::Read(std::span(numbers).first(size)); }, FailsWith("cut off"));
  }
  task.cases[0].edges[0].to = 3;
  EXPECT_THAT([&] { PlacementTask::Read(task.Write()); }, FailsWith("inconsistent"));
}

TEST(Courier, PartsThatComeEarlyTwiceOrOutOfOrderAreCopiedOnce) {
  for (uint32_t seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Courier sender(7);
    Courier receiver(7);
    std::vector<std::vector<std::byte>> sent(5);
    std::vector<std::vector<std::byte>> received(5);
    std::vector<std::function<void()>> events;
    for (int64_t number = 0; number < 5; ++number) {
      sent[number].resize(1 + random() % 30);
      for (std::byte& byte : sent[number]) byte = static_cast<std::byte>(random());
      received[number].resize(sent[number].size());
      events.emplace_back([&, number] {
        receiver.Expect({}, {false, 0, number}, received[number]);
      });
      for (const Item& part : sender.Send({}, {true, 1, number}, Payload::CopyOf(sent[number]))) {
        EXPECT_EQ(receiver.FindFault(part), std::nullopt);
        events.insert(events.end(), 1 + random() % 3, [&, part] { receiver.OnPart({}, 0, part); });
      }
    }
    std::ranges::shuffle(events, random);
    for (const auto& event : events) event();
    EXPECT_EQ(received, sent) << "seed " << seed;
    for (const ParcelId id : receiver.TakeFinished()) {
      for (int repeat = 0; repeat < 2; ++repeat) sender.OnReceipt(1, id.sequence);
    }
    EXPECT_EQ(sender.TakeFinished().size(), 5);
    EXPECT_EQ(receiver.FindStall(Time(1), Time(1)), std::nullopt);
  }
}

}  // namespace
}  // namespace shoal::protocol
