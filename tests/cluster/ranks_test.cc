// Jobs that mpirun or srun starts, with no launcher of ours.
#include <gmock/gmock.h>

#include <csignal>

#include "cluster/hosts.h"
#include "kvstore/munge_note.h"
#include "support/expect.h"
#include "support/store_workload.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ranks = ClusterTest;

// Three ranks, of which two share a host.
Words MpirunOn(const Cluster& cluster, const std::string& flags = "") {
  return cluster.On(0) + Split(
                             "mpirun --allow-run-as-root --bind-to none -H host0:2,host1 -n 3 "
                             "--mca mpi_yield_when_idle 1 " +
                             flags);
}

// The hosts share /tmp, where each of Slurm's PMIx servers would make the same folder.
Words SrunOn(const Cluster& cluster, const std::string& flags = "",
             const std::string& variables = "") {
  return cluster.On(0) + Split(StrCat("env SLURM_PMIX_TMPDIR=/dev/shm ", variables,
                                      " srun -w host1,host2 -n 3 ", flags));
}

Words Store(const std::string& type) { return {"--kv-store", type}; }

// Goes before a command, which only that rank runs with more words.
Words AtRank(int rank, const std::string& words) {
  return {"sh", "-c",
          StrCat("[ ${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID} = ", rank, R"( ] && exec "$@" )", words,
                 R"(; exec "$@")"),
          "sh"};
}

Member FindRank(const Cluster& cluster, const char* variable, int rank) {
  for (Member& member : cluster.Members()) {
    if (member.variables[variable] == StrCat(rank)) return std::move(member);
  }
  Fail("there is no rank ", rank);
}

TEST(DISABLED_Rank, OpensSeveralStores) {
  for (uint32_t seed = 0; seed < 2; ++seed) {
    ExpectSameAsALocalStore("dist_sync", {Context::Cpu()}, seed);
  }
}

TEST_F(Ranks, MpirunMatchesOneProcess) {
  const Cluster cluster({.hosts = 2, .ssh = true});
  Succeed(MpirunOn(cluster) + ShortTraining(3, "mpi") + Store("mpi"));
  ExpectSameAsOneProcess("mpi");

  // The likeliest address of rank 0's is now one that leads nowhere.
  MapOwnNameToLoopback(cluster, 0);
  for (const int host : {0, 1}) {
    RunScript(cluster, host,
              "ip link add docker0 up type bridge; ip address add 10.79.0.1/24 dev docker0; "
              "ip route add default dev docker0");
  }
  const Words mpirun =
      MpirunOn(cluster, "--mca oob_tcp_if_include eth0 --mca btl_tcp_if_include eth0");
  const std::string log = Succeed(mpirun + ShortTraining(3, "sync") + Store("dist_sync"));
  EXPECT_THAT(log, HasSubstr("[scheduler] using interface eth0 (10.77.0.1)"));
  EXPECT_THAT(log, HasSubstr("[server 2] using interface eth0 (10.77.0.2)"));
  EXPECT_THAT(log, HasSubstr("[worker 0] epoch 1"));
  EXPECT_EQ(Count(log, "tensors are encrypted"), 7);
  ExpectSameAsOneProcess("sync");
  EXPECT_EQ(Count(Succeed(mpirun + ThisTest("Rank.OpensSeveralStores")), "PASSED  ] 1 test"), 3);
}

TEST_F(Ranks, MpirunTakesAnInterfaceAndAKeyFile) {
  const Cluster cluster({.hosts = 2, .ssh = true});
  // A device of its own, because Open MPI cannot use a second address of eth0's.
  for (const int host : {0, 1}) {
    RunScript(cluster, host,
              StrCat("ip link add fast link eth0 up type macvlan mode bridge; ",
                     "ip address add 10.78.0.", host + 1, "/24 dev fast"));
  }
  const std::string key = WriteKey(folder(), "key");
  const std::string log = Succeed(MpirunOn(cluster, "-x SHOAL_INTERFACE=fast -x " + key) +
                                  ShortTraining(3, "fast") + Store("dist_sync"));
  EXPECT_EQ(Count(log, "using interface fast"), 7) << log;

  // Only the ranks on mpirun's own host inherit its variables.
  const Outcome outcome =
      RunToEnd(MpirunOn(cluster) + EndlessTraining() + Store("dist_sync"), {.variables = {key}});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("mpirun -x SHOAL_KEY_FILE"));
}

TEST_F(Ranks, AFailureUnderMpirunEndsTheJobWithItsCause) {
  const Cluster cluster({.hosts = 2, .ssh = true});
  const Words train = EndlessTraining() + Store("dist_sync");
  Outcome outcome = RunToEnd(MpirunOn(cluster) + AtRank(2, "--num-classes 11") + train);
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("workers disagree on key 'fc3_weight'"));
  ExpectAllEnd(cluster.Members());

  Process job(MpirunOn(cluster, "-x SHOAL_PEER_TIMEOUT=3") + train);
  job.WaitFor("[worker 2] epoch 1");
  FindRank(cluster, "OMPI_COMM_WORLD_RANK", 2).Signal(SIGSTOP);
  outcome = job.Finish();
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("stopped: (worker|server) 2 "));
  ExpectAllEnd(cluster.Members());

  outcome = RunToEnd(cluster.On(0) + Mpirun(1) + Split("env SHOAL_START_TIMEOUT=0.5") + train +
                     Split(": -n 1 sleep 1000"));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("not every rank has come to MPI_Init within 0.5 s"));
}

TEST_F(Ranks, OnOneHostTheyListenOnLoopbackOnly) {
  const Cluster cluster({.hosts = 1, .slurm = true});
  for (const char* starter :
       {"srun -n 2", "mpirun --allow-run-as-root --bind-to core:overload-allowed -H host0:2"}) {
    Process job(cluster.On(0) + Split(starter) + EndlessTraining() + Store("dist_sync"));
    job.WaitFor("[worker 1] epoch 1");
    EXPECT_THAT(ListeningAddresses(cluster, 0), ElementsAre("127.0.0.1")) << starter;
    const bool mpi = starter[0] == 'm';
    const bool several_cores =
        ReadFile("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list") !=
        ReadFile("/sys/devices/system/cpu/online");
    if (mpi && several_cores) job.WaitFor("pass --bind-to none");
    FindRank(cluster, mpi ? "OMPI_COMM_WORLD_RANK" : "SLURM_PROCID", 1).Signal(SIGKILL);
    EXPECT_NE(job.Finish().status, 0);
    ExpectAllEnd(cluster.Members());
  }
}

TEST_F(Ranks, SrunMatchesOneProcess) {
  const Cluster cluster({.slurm = true});
  for (const char* type : {"mpi", "dist_sync"}) {
    Succeed(SrunOn(cluster, "--mpi=pmix") + ShortTraining(3, type) + Store(type));
    ExpectSameAsOneProcess(type);
  }
  EXPECT_EQ(
      Count(Succeed(SrunOn(cluster) + ThisTest("Rank.OpensSeveralStores")), "PASSED  ] 1 test"), 3);

  MapOwnNameToLoopback(cluster, 1);
  const std::string log = Succeed(SrunOn(cluster) + ShortTraining(3, "plain") + Store("dist_sync"));
  EXPECT_THAT(log, HasSubstr("[scheduler] using interface eth0 (10.77.0.2)"));
  EXPECT_EQ(Count(log, "tensors are encrypted"), 7);
  EXPECT_EQ(Count(log, "warning"), 0) << log;
  ExpectSameAsOneProcess("plain");

  Succeed(SrunOn(cluster, "", WriteKey(folder(), "key")) + ShortTraining(3, "keyed") +
          Store("dist_sync"));
  ExpectSameAsOneProcess("keyed");
}

TEST_F(Ranks, AFailureUnderSrunEndsTheJobWithItsCause) {
  const Cluster cluster({.slurm = true});
  const auto expect = [&](const Words& command, const std::string& cause) {
    const Outcome outcome = RunToEnd(command);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.output, HasSubstr(cause));
    ExpectAllEnd(cluster.Members());
  };
  const Words train = EndlessTraining() + Store("dist_sync");
  const Words impatient = SrunOn(cluster, "", "SHOAL_START_TIMEOUT=3");
  expect(SrunOn(cluster) + EndlessTraining() + Store("mpi"), "use 'srun --mpi=pmix'");
  expect(SrunOn(cluster) + AtRank(1, "--num-classes 11") + train, "workers disagree on key");
  expect(impatient + AtRank(2, "--help") + train, "worker 2 and server 2 did not join");
  expect(impatient + AtRank(0, "--help") + train, "worker 0 did not share the job's key");
}

TEST_F(Ranks, ALoneProcessInAnAllocationIsNoJob) {
  const Cluster cluster({.hosts = 2, .slurm = true});
  for (const char* starter : {"salloc -N 2 -n 3", "srun -n 1", "srun -n 1 --mpi=pmix"}) {
    for (const char* type : {"auto", "mpi"}) {
      EXPECT_THAT(Succeed(cluster.On(0) + Split(starter) + ShortTraining(1, "lone") + Store(type)),
                  HasSubstr("global batch of 48"));
    }
  }
}

TEST(DISABLED_Munge, VouchesOnlyForTheSameUser) {
  const std::string own = SignForOwnUser("mine");
  const std::string kept = SignForOwnUser("kept");
  EXPECT_EQ(OpenFromOwnUser(own), "mine");
  EXPECT_THAT([&] { OpenFromOwnUser(own); }, FailsWith("Replayed"));
  EXPECT_THAT([&] { OpenFromOwnUser(kept.substr(0, 40)); }, FailsWith("MUNGE says"));
  const std::string others =
      Succeed(Split("setpriv --reuid 65534 munge --restrict-uid 0 --string theirs"));
  EXPECT_THAT([&] { OpenFromOwnUser(others); }, FailsWith("signed by user 65534"));
  ASSERT_EQ(seteuid(65534), 0);
  EXPECT_THAT([&] { OpenFromOwnUser(kept); }, FailsWith("Unauthorized"));
  ASSERT_EQ(seteuid(0), 0);
}

TEST_F(Ranks, AnotherUserCanNeitherAskForTheKeyNorAnswer) {
  const Cluster cluster({.hosts = 1, .slurm = true});
  EXPECT_THAT(Succeed(cluster.On(0) + ThisTest("Munge.VouchesOnlyForTheSameUser")),
              HasSubstr("PASSED  ] 1 test"));
}

}  // namespace
}  // namespace shoal::test
