// The allreduce kvstore, on CPU contexts and under a real mpirun.
#include <gmock/gmock.h>

#include <csignal>

#include "support/expect.h"
#include "support/jobs.h"
#include "support/norm_workload.h"
#include "support/store_workload.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;
using Allreduce = InScratchFolder;

constexpr const char* kShortLenet =
    "train --network lenet --dataset fashion-mnist --lr 0.01 --seed 1 ";
constexpr const char* kEndless = "train --network mlp --dataset synthetic --max-steps 100000000 ";

std::vector<Context> ThreeCpus() { return {Context::Cpu(0), Context::Cpu(1), Context::Cpu(2)}; }

TEST_F(Allreduce, ALoneWorkersDevicesGetWhatALocalStoreGives) {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    for (const char* type : {"mpi", "device"}) ExpectSameAsALocalStore(type, ThreeCpus(), seed);
  }
  for (const char* type : {"mpi", "device"}) ExpectTheNormsOfALocalStore(type, ThreeCpus());
}

TEST(DISABLED_MpiRank, RunsTheWorkload) {
  for (uint32_t seed = 0; seed < 3; ++seed) ExpectSameAsALocalStore("mpi", ThreeCpus(), seed);
  ExpectTheNormsOfALocalStore("mpi", ThreeCpus());
}

TEST_F(Allreduce, RanksGetWhatALocalStoreGives) {
  EXPECT_EQ(Count(Succeed(Mpirun(3) + ThisTest("MpiRank.RunsTheWorkload")), "PASSED  ] 1 test"), 3);
}

TEST_F(Allreduce, RanksAndContextsMatchOneProcess) {
  const std::string train = StrCat(kShortLenet, "--max-steps 3 ");
  Succeed(Shoal(train + "--batch-size 128 --model-prefix one"));
  const std::string output =
      Succeed(Mpirun(2) + Shoal(train + "--batch-size 64 --cpus 2 --model-prefix four"));
  EXPECT_THAT(output, HasSubstr("global batch of 128"));
  EXPECT_LE(LargestDifference("one-0001.params", "four-0001.params"), 1e-5);
}

TEST_F(Allreduce, RanksThatDisagreeNameTheKey) {
  const Outcome outcome = RunToEnd(Mpirun(1) + Shoal(kEndless) + Split(": -n 1") +
                                   Shoal(StrCat(kEndless, "--num-classes 11")));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("workers disagree on key 'fc3_weight': worker 0 has"));
}

TEST_F(Allreduce, AFrozenRankIsNamedAtTheDeadline) {
  Process job(Mpirun(3) + Shoal(StrCat(kEndless, "--disp-batches 10")),
              {.variables = {"SHOAL_STALL_TIMEOUT=3", "SHOAL_PEER_TIMEOUT=2"}});
  job.WaitFor("[worker 1] epoch 1");
  for (const Member& member : job.Members()) {
    const auto rank = member.variables.find("OMPI_COMM_WORLD_RANK");
    if (rank != member.variables.end() && rank->second == "1") member.Signal(SIGSTOP);
  }
  const std::vector<Member> members = job.Members();
  const Outcome outcome = job.Finish();
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("(SHOAL_STALL_TIMEOUT); worker 1 did not come"));
  ExpectAllEnd(members);
}

TEST_F(Allreduce, MpiInAConfigFileImpliesMpirun) {
  folder().Write("job.toml", "[Train]\nkv_store = \"MPI\"\n[pack]\nkv-store = local\n");
  const auto starter = [](const std::string& command) {
    const Words telling = {"sh", "-c", "echo role=${DMLC_ROLE:-rank}"};
    return Succeed(Shoal("launch -n 1 -s 0 --") + telling + Split(command));
  };
  EXPECT_THAT(starter("train --config job.toml"), HasSubstr("role=rank"));
  EXPECT_THAT(starter("train --kv-store local --config=job.toml"), HasSubstr("role=worker"));
  EXPECT_THAT(starter("train --config absent.toml"), HasSubstr("role=worker"));
}

TEST_F(Allreduce, MpiWithoutMpirunIsRefused) {
  const Words hidden = {"sh", "-c", R"(exec "$@" --kv-store mpi)", "sh"};
  ExpectFailure(RunToEnd(Shoal("launch -n 2 -s 0 --") + hidden + Shoal(kEndless)), 1,
                {"'mpi'", "mpirun", "--mpi-ranks"});
}

}  // namespace
}  // namespace shoal::test
