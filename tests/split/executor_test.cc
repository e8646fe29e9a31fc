// SplitExecutor and its channel, in workers that are this program.
#include <gmock/gmock.h>

#include <shoal/kvstore/kvstore.h>

#include "support/expect.h"
#include "support/jobs.h"
#include "support/split.h"

namespace shoal::test {
namespace {

// The workers ignore SIGTERM, so that they finish their test when the job has failed.
Words Workers(int count, const std::string& test) {
  return Shoal(StrCat("launch -s 0 -n ", count, " --")) +
         Words{"sh", "-c", R"(trap '' TERM; exec "$@")", "sh"} + ThisTest("SplitWorker." + test);
}

TEST(DISABLED_SplitWorker, MatchesOneProcess) {
  const std::unique_ptr<Channel> channel = ConnectWorkers();
  std::vector<Place> places;
  places.reserve(channel->num_workers());
  for (int rank = 0; rank < channel->num_workers(); ++rank) places.push_back({rank});
  for (uint32_t seed = 0; seed < 12; ++seed) {
    ExpectOneProcessesResults(100 * places.size() + seed, places, channel.get(),
                              {.optimize = seed % 4 == 0}, 1e-5);
  }
  for (const int count : {1, 7}) ExpectPipelineToAccumulate(places, channel.get(), count);
  channel->Close();
}

TEST(SplitWorkers, RandomLabelsAndPipelinesGiveOneProcessesResults) {
  for (const int count : {2, 3, 4}) {
    EXPECT_EQ(Count(Succeed(Workers(count, "MatchesOneProcess")), "PASSED  ] 1 test"), count);
  }
}

// Worker 1 expects four floats from worker 0, which does `instead`. Both must learn the cause.
template <class Instead, class Matcher>
void ExpectBothToFail(const Instead& instead, const Matcher& cause) {
  const std::unique_ptr<Channel> channel = ConnectWorkers();
  const NDArray array({4});
  const auto run = [&] {
    channel->rank() == 0 ? instead(*channel, array) : channel->Receive(array, {0});
    channel->Close();
  };
  EXPECT_THAT(run, cause);
}

TEST(DISABLED_SplitWorker, SendsAnotherSize) {
  ExpectBothToFail(
      [](Channel& channel, const NDArray& array) { channel.Send(array.Slice(0, 3), {1}); },
      FailsWith("worker 0 sent 12 bytes", "16 were expected"));
}

TEST(DISABLED_SplitWorker, SendsNothing) {
  ExpectBothToFail([](Channel&, const NDArray&) {},
                   FailsWith("worker 1 expects an array from worker 0, which called Close"));
}

TEST(DISABLED_SplitWorker, WaitsToo) {
  setenv("SHOAL_STALL_TIMEOUT", "0.3", 1);
  ExpectBothToFail([](Channel& channel, const NDArray& array) { channel.Receive(array, {1}); },
                   FailsWith("has waited for worker", "SHOAL_STALL_TIMEOUT"));
}

TEST(DISABLED_SplitWorker, FailsToCompute) {
  const auto fail = [](Channel& channel, const NDArray& array) {
    array.engine().Push({.writes = {array.var()}}, [](const RunContext&) { Fail("no luck"); });
    channel.Send(array, {1});
    const NDArray answer({1});
    channel.Receive(answer, {1});
    answer.WaitToRead();
  };
  ExpectBothToFail(fail, FailsWith("worker 0 failed: no luck"));
}

TEST(SplitWorkers, ATransferThatCannotHappenEndsTheJobWithItsCause) {
  for (const char* test : {"SendsAnotherSize", "SendsNothing", "WaitsToo", "FailsToCompute"}) {
    const std::string output = RunToEnd(Workers(2, test)).output;
    EXPECT_EQ(Count(output, "PASSED  ] 1 test"), 2) << output;
  }
}

}  // namespace
}  // namespace shoal::test
