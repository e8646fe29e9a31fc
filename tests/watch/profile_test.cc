#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <random>
#include <thread>

#include "support/expect.h"
#include "support/scratch.h"
#include "watch/clock_map.h"
#include "watch/operator_table.h"
#include "watch/trace_file.h"

namespace shoal::protocol {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

constexpr const char* kOddName = "a\"},{\\\n\033[2J</script>";

Profile MakeProfile(int events) {
  Profile profile{.labels = {{SpanKind::kForward, "Convolution", kOddName, events, 3000},
                             {SpanKind::kBackward, "Pooling", "\xff", 1, 1000},
                             {SpanKind::kExchange, "push", "w", 2, 9000}},
                  .meetings = {{0, 1}, {1e6, 1e6 + 1}}};
  for (int i = 0; i < events; ++i) profile.events.push_back({10.0 * i, 10.0 * i + 5, 0, 0, 1});
  profile.events.push_back({1, 20, 64, 2, 0});
  profile.events.push_back({2, 30, 64, 2, 0});
  profile.events.push_back({6, 8, 0, 1, 1});
  return profile;
}

TEST(Profiler, PastItsLimitOnlyAddsToTheLabels) {
  Profiler profiler;
  { const Span before(SpanKind::kForward, "relu", "a", 0, profiler); }
  profiler.Start(150);
  const auto record = [&profiler] {
    for (int i = 0; i < 100; ++i) const Span span(SpanKind::kForward, "relu", "a", 0, profiler);
  };
  {
    const std::jthread other(record);
    record();
  }
  const Profile profile = profiler.Stop();
  EXPECT_EQ(profile.events.size(), 150);
  ASSERT_EQ(profile.labels.size(), 1);
  EXPECT_EQ(profile.labels[0].count, 200);
}

TEST(ProfilePages, ProfilesOfAnyLengthArriveWhole) {
  const std::array lengths = {0, 7, 1000};
  std::vector<ProfilePager> pagers;
  pagers.reserve(lengths.size());
  for (int rank = 0; rank < 3; ++rank) {
    pagers.emplace_back(MakeProfile(lengths[rank]), Role::kWorker, rank, 1000);
  }
  ProfileCollector collector;
  for (bool more = true; more;) {
    std::vector<double> pages;
    for (ProfilePager& pager : pagers) std::ranges::copy(pager.TakePage(), back_inserter(pages));
    more = collector.Add(pages);
  }
  const JobProfile job = std::move(collector).Finish();
  for (int rank = 0; rank < 3; ++rank) {
    const Profile& profile = job.at({Role::kWorker, rank});
    EXPECT_EQ(profile.events.size(), lengths[rank] + 3);
    EXPECT_EQ(profile.events.back().end_us, 8);
    EXPECT_EQ(profile.labels.at(0).name, kOddName);
    EXPECT_EQ(profile.labels.at(1).name, "\xff");
  }
}

TEST(ProfilePages, ADamagedPageIsRejectedOrMakesATrace) {
  const test::ScratchFolder folder;
  const std::vector<double> clean = ProfilePager(MakeProfile(2), Role::kWorker, 0, 1000).TakePage();
  int rejected = 0;
  for (size_t at = 2; at < clean.size(); ++at) {
    for (const double wrong : {-1.0, 1e300, double{NAN}}) {
      std::vector<double> page = clean;
      page[at] = wrong;
      try {
        ProfileCollector collector;
        collector.Add(page);
        WriteTrace(folder / "trace.json", std::move(collector).Finish());
      } catch (const Error&) {
        ++rejected;
      }
    }
  }
  EXPECT_GT(rejected, 100);
}

TEST(ClockMap, UndoesOffsetAndDriftToWithinTheQuickestMeeting) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const double offset_us = std::uniform_real_distribution(-1e12, 1e12)(random);
    const double rate = 1 + std::uniform_real_distribution(-1e-4, 1e-4)(random);
    const auto own_time = [&](double us) { return offset_us + rate * us; };
    std::exponential_distribution<double> delay_us(1 / 200.0);
    std::vector<Profile::Meeting> own;
    std::vector<Profile::Meeting> reference;
    for (int meeting = 0; meeting < 32; ++meeting) {
      const double all_in_us = 5000.0 * meeting + (meeting < 16 ? 0 : 6e8);
      reference.push_back({all_in_us - delay_us(random), all_in_us + delay_us(random)});
      own.push_back(
          {own_time(all_in_us - delay_us(random)), own_time(all_in_us + delay_us(random))});
    }
    const ClockMap clock(own, reference);
    for (const double us : {0.0, 3e8, 6e8}) EXPECT_NEAR(clock.ToReference(own_time(us)), us, 150);
  }
}

TEST(Trace, KeepsNamesAsTextAndGivesOverlappingSpansTheirOwnRows) {
  const test::ScratchFolder folder;
  WriteTrace(folder / "trace.json", {{{Role::kWorker, 0}, MakeProfile(1)}});
  const auto trace = nlohmann::json::parse(folder.Read("trace.json"));
  std::vector<std::pair<std::string, int>> spans;
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] == "X") spans.emplace_back(event["name"], event["tid"]);
  }
  using Row = std::pair<std::string, int>;
  EXPECT_THAT(spans, ElementsAre(Row(StrCat("Convolution ", kOddName), 1), Row("push w", 2),
                                 Row("push w", 3), Row("Pooling backward \uFFFD", 1)));
}

TEST(OperatorTable, SumsTheWorkersOperatorsAndPrintsNoControlCodes) {
  const std::vector<std::string> lines =
      TabulateCostliestOperators({{{Role::kWorker, 0}, MakeProfile(2)},
                                  {{Role::kWorker, 1}, MakeProfile(3)},
                                  {{Role::kServer, 0}, MakeProfile(4)}});
  EXPECT_THAT(lines, ElementsAre(ContainsRegex("^operator"),
                                 ContainsRegex("^Convolution +75.0% +6.0 +0.0 +5 "),
                                 ContainsRegex("^Pooling +25.0% +0.0 +2.0 +2 ")));
  EXPECT_EQ(lines.at(1).find_first_of("\n\033"), std::string::npos);
}

}  // namespace
}  // namespace shoal::protocol
