// `shoal launch` on separate hosts, when all goes well.
#include <gmock/gmock.h>

#include <fstream>

#include "engine/text.h"
#include "launch/this_host.h"
#include "launched.h"
#include "net/job_key.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAre;

using Launching = EachLauncher;
using OverSsh = Launched;

constexpr const char* kLenet =
    "train --network lenet --dataset fashion-mnist --lr 0.01 --mom 0.9 --seed 1 ";
constexpr const char* kWhereAmI = "echo $DMLC_TASK_ID `hostname`";

TEST_P(Launching, TrainingMatchesOneProcess) {
  const std::string train = StrCat(kLenet, "--max-steps 3 ");
  Succeed(Shoal(train + "--batch-size 128 --model-prefix one"));
  Succeed(Launch("-n 2 -s 2 -H hosts") + Shoal(train + "--batch-size 64 --model-prefix two"));
  EXPECT_LE(LargestDifference("one-0001.params", "two-0001.params"), 1e-5);
  ExpectAllEnd(cluster().Members());
}

TEST_P(Launching, RanksAndCoresFollowTheHostfile) {
  folder().Write("hosts", "\xEF\xBB\xBF# two hosts\r\nhost2 slots=2\r\n\r\nhost0\r\n");
  const std::string output =
      Succeed(Script("-n 4 -s 1 -H hosts", StrCat(kWhereAmI, " $OMP_NUM_THREADS")));
  const int cores = launch::HostFacts::OfThisHost().cores;
  const std::string third = StrCat(" host2 ", std::max(1, cores / 3));
  EXPECT_THAT(WorkerLines(output), UnorderedElementsAre("0" + third, "1" + third,
                                                        StrCat("2 host0 ", cores), "3" + third));
  EXPECT_THAT(output, HasSubstr("host2 runs workers 0, 1 and 3; server 0; the scheduler\n"));
}

TEST_P(Launching, ArgumentsVariablesAndTheFolderArriveIntact) {
  const std::string odd = "a 'b' \"c\" $HOME `id` ;*\\ \xFF:";
  std::filesystem::create_directory(odd);
  std::filesystem::current_path(odd);
  const Words command =
      cluster().On(0) + Shoal(StrCat("launch -n 1 -s 0 -H ../hosts --launcher ", GetParam())) +
      Words{"--env", "NAMED", "--env-worker", "OWN:" + odd, "--env-server", "OWN:wrong", "--"} +
      Words{"sh", "-c", R"sh(printf '<%s>\n' "$NAMED" "$OWN" "$(pwd -P)" "$@")sh", "sh"} +
      Words{odd, "", ":", "-n"};
  EXPECT_THAT(WorkerLines(RunToEnd(command, {.variables = {"NAMED=1\n2 " + odd}}).output),
              ElementsAre("<1", "2 " + odd + ">", "<" + odd + ">", "<" + folder() / odd + ">",
                          "<" + odd + ">", "<>", "<:>", "<-n>"));
}

TEST_P(Launching, InputAndOutputPassWhole) {
  // Several times what may be on its way, in either direction.
  const Words pipeline = {"sh", "-c", R"(seq 150000 | "$@" 2>errors)", "sh"};
  const std::string output = Succeed(pipeline + Script("-n 2 -s 0 -H hosts", R"(
    if [ $DMLC_TASK_ID = 0 ]; then sed 's/^/0 /'; else cat; seq -f '1 %.0f' 150000; fi
    echo remark >&2)"));
  std::vector<int> counts(2, 0);
  for (const std::string& line : Lines(output)) {
    const int rank = line.at(0) - '0';
    ASSERT_EQ(line, StrCat(rank, " ", ++counts.at(rank)));
  }
  EXPECT_THAT(counts, ElementsAre(150000, 150000));
  EXPECT_THAT(WorkerLines(ReadFile("errors")), ElementsAre("remark", "remark"));
}

TEST_P(Launching, EachJobHasAKeyThatNoProcessShows) {
  const Words command = Script("-n 2 -s 1 -H hosts", R"(
    cat $SHOAL_KEY_FILE >key$DMLC_TASK_ID; echo ready; [ -e once ] || exec sleep 1000)");
  Process job(command);
  job.WaitFor("ready", 2);
  const std::string key = ReadFile("key0");
  EXPECT_EQ(JobKey::Parse(key).Text(), ReadFile("key1"));
  const std::string secret = key.substr(key.find(':') + 1);
  for (const Member& member : cluster().Members()) {
    for (const char* file : {"/cmdline", "/environ"}) {
      EXPECT_THAT(ReadFile(StrCat("/proc/", member.pid, file)), Not(HasSubstr(secret)));
    }
  }
  folder().Write("once", "");
  EXPECT_THAT(Succeed(command), Not(HasSubstr("shoal-key")));
  EXPECT_NE(ReadFile("key0"), key);
}

INSTANTIATE_TEST_SUITE_P(Each, Launching, AllLaunchers(), NameByLauncher);

TEST_F(OverSsh, AJobSurvivesPacketLossWithTheSameBits) {
  const Words job = Launch("-n 2 -s 1 -H hosts") +
                    Shoal("train --network mlp --dataset synthetic --max-steps 10 --model-prefix");
  Succeed(job + Words{"clean"});
  cluster().Lose(2, 2);
  Succeed(job + Words{"lossy"});
  EXPECT_EQ(LargestDifference("clean-0001.params", "lossy-0001.params"), 0);
}

TEST_F(OverSsh, TheSchedulerListensWhereTheOthersReachIt) {
  // The first address leads nowhere, though it looks as near as the other.
  RunOn(1,
        "ip link add side up type bridge; ip address add 10.77.9.1/24 dev side; "
        "ip route add default dev side");
  const Words where = {"printenv", "DMLC_PS_ROOT_URI"};
  EXPECT_THAT(WorkerLines(Succeed(Launch("-n 2 -s 0 -H hosts") + where)),
              ElementsAre("10.77.0.2", "10.77.0.2"));
  ExpectFailure(RunToEnd(Launch("-n 2 -s 0 -H hosts --interface side") + where), 1,
                {"host1", "at 10.77.9.1:", "from host2"});
  ExpectFailure(RunToEnd(Launch("-n 2 -s 0 -H hosts --interface ib0") + where), 1,
                {"host1 has no interface 'ib0'", "eth0 (10.77.0.2)"});

  folder().Write("hosts", "host1\nroot@10.77.0.2:22\n");
  EXPECT_THAT(WorkerLines(Succeed(Launch("-n 2 -s 0 -H hosts") + where)),
              ElementsAre("127.0.0.1", "127.0.0.1"));
}

TEST_F(OverSsh, AFolderThatHostsLackIsCopiedOnRequest) {
  std::filesystem::create_directories("work/inner");
  folder().Write("work/inner/data", "content\n");
  for (const int host : {1, 2}) RunOn(host, "mount -t tmpfs tmpfs work");
  std::filesystem::current_path("work/inner");
  ExpectFailure(RunToEnd(Script("-n 2 -s 0 -H ../../hosts", "true")), 1,
                {"work/inner", "host1", "--sync-dst-dir"});
  const std::string copy = folder() / "work/a/$copy";
  EXPECT_THAT(WorkerLines(Succeed(
                  Script("-n 2 -s 0 -H ../../hosts --sync-dst-dir " + copy, "pwd; cat data"))),
              UnorderedElementsAre(copy, copy, "content", "content"));
}

TEST_F(OverSsh, WhatALoginScriptPrintsIsIgnored) {
  RunOn(1, "echo 'echo Welcome; printf unfinished; echo warning >&2' >/run/rig/home/.bashrc");
  EXPECT_THAT(WorkerLines(Succeed(Script("-n 1 -s 0 -H hosts", kWhereAmI))),
              ElementsAre("0 host1"));
}

TEST_F(OverSsh, TheFirstWorkerGetsATerminalOfTheLaunchersSize) {
  const Words job = Script("-n 2 -s 0 -H hosts", "[ -t 2 ] || exit 0; stty size <&2");
  EXPECT_EQ(Count(RunToEnd(job, {.terminal = true}).output, "24 100"), 1);
}

class OverMpi : public Launched {
  std::string LauncherName() const override { return "mpi"; }
};

TEST_F(OverMpi, WithoutAHostfileMpirunNamesTheHosts) {
  folder().Write("hosts", "host2 slots=1\nhost1 slots=2\n");
  const Outcome outcome = RunToEnd(Script("-n 3 -s 0", kWhereAmI),
                                   {.variables = {"OMPI_MCA_orte_default_hostfile=hosts"}});
  EXPECT_THAT(WorkerLines(outcome.output), UnorderedElementsAre("0 host1", "1 host1", "2 host2"));
}

TEST_F(OverMpi, TheMpiStoreGetsTheRanksOfOneMpirun) {
  const std::string train = "train --network mlp --dataset synthetic --max-steps 3 --lr 0.01 ";
  Succeed(Launch("-n 2 -H hosts") + Shoal(train + "--kv-store mpi --model-prefix two"));
  Succeed(Shoal(train + "--batch-size 128 --model-prefix one"));
  EXPECT_LE(LargestDifference("one-0001.params", "two-0001.params"), 1e-5);
}

class OverSlurm : public Launched {
  std::string LauncherName() const override { return "slurm"; }
};

TEST_F(OverSlurm, WithoutAHostfileSlurmNamesTheHosts) {
  const Words allocated = cluster().On(0) + Split("salloc --quiet -w host1,host2 -N 2 -n 2") +
                          Shoal("launch --launcher slurm -n 2 -s 1 -- sh -c") + Words{kWhereAmI};
  EXPECT_THAT(WorkerLines(Succeed(allocated)), UnorderedElementsAre("0 host1", "1 host2"));
  // A host has 8 CPUs.
  EXPECT_EQ(Count(Succeed(Script("-n 9 -s 0", "hostname")), " runs worker"), 2);
  EXPECT_EQ(Succeed(cluster().On(0) + Split("squeue --noheader --states=running")), "");
}

TEST_F(OverSlurm, HostsThatAreNotGrantedEndTheStart) {
  RunOn(0, "salloc --quiet --no-shell --exclusive -w host2");
  ExpectFailure(RunToEnd(Script("-n 2 -H hosts", "true"), {.variables = {"SHOAL_START_TIMEOUT=1"}}),
                1, {"did not grant", "SHOAL_START_TIMEOUT", "sbatch"});
  EXPECT_EQ(Succeed(cluster().On(0) + Split("squeue --noheader --states=pending")), "");
}

}  // namespace
}  // namespace shoal::test
