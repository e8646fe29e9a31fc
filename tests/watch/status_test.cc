#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "support/expect.h"
#include "watch/diagnosis.h"
#include "watch/job_watch.h"
#include "watch/metrics.h"
#include "watch/status_socket.h"

namespace shoal {
namespace {

using Cause = Diagnosis::Cause;
using protocol::Vitals;
using protocol::VitalsBoard;
using Workers = std::vector<TimeSpent>;  // Input, compute, exchange and other.

TEST(Diagnosis, AnEvenJobIsLimitedByCompute) {
  const Diagnosis found = Diagnose(Workers{{{1, 85, 12, 2}}, {{1, 80, 17, 2}}});
  EXPECT_EQ(found.cause, Cause::kCompute);
  EXPECT_FALSE(found.holds_up_others);
  EXPECT_NEAR(found.input + found.compute + found.network + found.waiting + found.other, 1, 1e-12);
}

TEST(Diagnosis, WaitingForASlowWorkerIsNotTheNetworksFault) {
  const Diagnosis found = Diagnose(Workers{{{0, 30, 70, 0}}, {{0, 30, 70, 0}}, {{0, 90, 10, 0}}});
  EXPECT_EQ(found.cause, Cause::kWorker);
  EXPECT_EQ(found.slowest, 2);
  EXPECT_NEAR(found.network, 0.1, 1e-12);
  EXPECT_NEAR(found.waiting, 0.4, 1e-12);
}

TEST(Diagnosis, WhatAllWaitForIsTheNetwork) {
  EXPECT_EQ(Diagnose(Workers{{{0, 30, 70, 0}}, {{0, 35, 65, 0}}}).cause, Cause::kNetwork);
}

TEST(Diagnosis, OneWorkersSlowReaderIsAMatterOfInput) {
  const Diagnosis found = Diagnose(Workers{{{0, 20, 80, 0}}, {{75, 20, 5, 0}}});
  EXPECT_EQ(found.cause, Cause::kInput);
  EXPECT_EQ(found.slowest, 1);
  EXPECT_TRUE(found.holds_up_others);
  EXPECT_EQ(Diagnose(Workers{{{60, 40, 0, 0}}}).cause, Cause::kInput);
}

VitalsBoard::Clock::time_point At(int seconds) {
  return VitalsBoard::Clock::time_point(std::chrono::seconds(seconds));
}

// At ten steps a second. Its own clock is far from the board's.
Vitals WorkerAt(int rank, int seconds, double exchange_share) {
  const TimeSpent time{{0, seconds * (1 - exchange_share), seconds * exchange_share, 0}};
  return {Role::kWorker, rank, 1e6 * rank + seconds, 1 << 20,
          Totals{time, 10 * seconds, 10 * seconds, 640 * seconds, 1000 * seconds, 0}};
}

TEST(Status, RatesAndBlameAreThoseOfTheLastSeconds) {
  VitalsBoard board;
  for (int second = 1; second <= 1000; ++second) {
    board.Post(WorkerAt(0, second, 0.8), At(second));
    board.Post(WorkerAt(1, second, 0.1), At(second));
  }
  board.Post(WorkerAt(1, 3, 0.1), At(1000));  // It was overtaken on its way.
  const std::vector<VitalsBoard::Entry> entries = board.Read(At(1000));
  EXPECT_EQ(entries.at(1).earlier.totals.step, 9950);
  const std::vector<ProcessStatus> processes = DescribeProcesses(entries);
  EXPECT_DOUBLE_EQ(processes[1].steps_per_second, 10);
  EXPECT_DOUBLE_EQ(processes[1].samples_per_second, 640);
  EXPECT_DOUBLE_EQ(processes[1].sent_bytes_per_second, 1000);
  EXPECT_FALSE(processes[0].holds_up_others);
  EXPECT_TRUE(processes[1].holds_up_others);
}

TEST(Status, ASilentProcessIsBlamedBeforeASlowOne) {
  VitalsBoard board;
  for (int second = 1; second <= 10; ++second) {
    if (second <= 6) board.Post(WorkerAt(0, second, 0.8), At(second));
    board.Post(WorkerAt(1, second, 0.1), At(second));
  }
  const std::vector<ProcessStatus> processes = DescribeProcesses(board.Read(At(10)));
  EXPECT_TRUE(processes.at(0).holds_up_others);
  EXPECT_EQ(processes[0].silent_seconds, 4);
  EXPECT_EQ(processes[0].steps_per_second, 0);
  EXPECT_FALSE(processes.at(1).holds_up_others);
}

TEST(Status, IsAnsweredUntilTheServerGoes) {
  StatusAddress own;
  {
    const StatusServer server({.id = "mine", .restarts = 2}, /*alone=*/true);
    for (const StatusAddress& job : ListRunningJobs()) {
      if (job.pid == getpid()) own = job;
    }
    const auto answer = nlohmann::json::parse(AskForStatus(own).value());
    EXPECT_EQ(answer["job_id"], "mine");
    EXPECT_EQ(answer["restarts"], 2);
    EXPECT_GT(answer["processes"][0]["memory_bytes"], 0);
  }
  EXPECT_EQ(AskForStatus(own), std::nullopt);
}

TEST(Metrics, ABusyPortIsNamed) {
  const MetricsServer first({}, "127.0.0.1", 0);
  EXPECT_THAT([&] { MetricsServer({}, "127.0.0.1", first.port()); },
              test::FailsWith(StrCat("127.0.0.1:", first.port()), "--metrics-port"));
}

TEST(Metrics, WorkersThatTrainApartAreToldWhyThePortIsBusy) {
  const MetricsServer first({}, "127.0.0.1", 0);
  const WatchOptions options{.metrics_port = first.port()};
  EXPECT_THAT([&] { JobWatch::Start(options, {.is_apart = true}); },
              test::FailsWith("a job of its own", "--metrics-port 0"));
}

}  // namespace
}  // namespace shoal
