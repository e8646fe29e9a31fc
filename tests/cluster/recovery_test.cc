// Jobs on separate hosts that lose a process or a host.
#include "support/recovery.h"

#include "launched.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;

constexpr int kSteps = 300;
constexpr const char* kKeep = " --model-prefix hit --snapshot-dir kept --snapshot-steps 20";

using Restarting = EachLauncher;

TEST_P(Restarting, OutlivesAKilledServerAndSigterm) {
  const std::string train = StatefulTraining(kSteps);
  Succeed(Launch("-n 2 -s 1 -H hosts") + Shoal(train + "--model-prefix calm"));
  Process job(Launch("-n 2 -s 1 -H hosts --max-restarts 2") + Shoal(train + kKeep));
  job.WaitFor(kCommitted);
  cluster().Find("server").Signal(SIGKILL);
  job.WaitFor(kTrainingAgain);
  // As when a host shuts down.
  for (const Member& member : cluster().Members(2)) {
    if (ReadFile(StrCat("/proc/", member.pid, "/comm")) == "shoal\n") member.Signal(SIGTERM);
  }
  const Outcome outcome = job.Finish();
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("server 0 on host1 was killed by SIGKILL; restart 1 of 2"));
  const std::string rest = outcome.output.substr(outcome.output.find("SIGTERM"));
  EXPECT_THAT(rest, testing::AllOf(HasSubstr("restart 2 of 2"), HasSubstr("resumed from"),
                                   testing::Not(HasSubstr("rolls back"))));
  EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
  ExpectResumesFromTheNewest(outcome.output, 20);
}

INSTANTIATE_TEST_SUITE_P(Each, Restarting, AllLaunchers(), NameByLauncher);

class LosingAHost : public EachLauncher {
 protected:
  // The first host has worker 0, which holds the folder's lock.
  std::string CutFirstHost(const std::string& flags, const std::string& train) {
    Process job(Launch(flags + " -H hosts --max-restarts 1 --env SHOAL_PEER_TIMEOUT=2") +
                Shoal(train + kKeep));
    job.WaitFor(kCommitted);
    cluster().Cut(1);
    const Outcome outcome = job.Finish();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr("resumed from"));
    return outcome.output;
  }

  void ExpectASpareToTakeOver(const char* store) {
    folder().Write("hosts", "host1\nhost2\nhost0\n");
    const std::string train = StrCat(StatefulTraining(kSteps), "--kv-store ", store);
    Succeed(Launch("-n 2 -s 1 -H hosts") + Shoal(train + " --model-prefix calm"));
    CutFirstHost("-n 2 -s 1", train);
    EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
  }
};

TEST_P(LosingAHost, ASpareTakesOver) { ExpectASpareToTakeOver("dist_sync"); }

TEST_P(LosingAHost, ASpareTakesOverAnMpiRank) { ExpectASpareToTakeOver("mpi"); }

TEST_P(LosingAHost, WithoutASpareTheJobGoesOnSmallerWithEverySample) {
  const std::string train =
      StrCat("train --network mlp --dataset synthetic --lr 0.001 --report r.json ",
             "--num-examples 12000 --num-epochs 1");
  Succeed(Job(2, 1, train + " --model-prefix calm"));
  EXPECT_THAT(CutFirstHost("-n 2 -s 1", train), HasSubstr("goes on with 1 of its 2 workers"));
  EXPECT_LE(LargestDifference("calm-0001.params", "hit-0001.params"), 1e-3);
  EXPECT_THAT(ReadFile("r.json"), testing::AllOf(HasSubstr("\"train_samples\": 12000"),
                                                 HasSubstr("\"global_batch_size\": 128")));
}

INSTANTIATE_TEST_SUITE_P(Each, LosingAHost, AllLaunchers(), NameByLauncher);

}  // namespace
}  // namespace shoal::test
