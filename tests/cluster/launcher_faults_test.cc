// `shoal launch` on separate hosts that fail.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <fstream>

#include "launched.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;

using Failing = EachLauncher;
using FailingOverSsh = Launched;

constexpr const char* kProgress = "samples/s";
constexpr const char* kTrain = "train --network mlp --dataset synthetic --disp-batches 5 ";
// Processes that are hard to end, and that would not miss a scheduler.
constexpr const char* kStubborn = R"(
  trap '' TERM
  (setsid sleep 1000 &)
  echo ready
  sleep 1000)";

Words EndlessTraining() { return Shoal(StrCat(kTrain, "--num-epochs 100000")); }

bool Runs(const Member& member, const std::string& words) {
  std::string line = ReadFile(StrCat("/proc/", member.pid, "/cmdline"));
  std::ranges::replace(line, '\0', ' ');
  return line.starts_with(words);
}

// Both of its processes, the one that the user started first.
std::vector<Member> Select(std::vector<Member> members, const std::string& command) {
  std::erase_if(members,
                [&](const Member& one) { return !Runs(one, Shoal().front() + " " + command); });
  return members;
}

TEST_P(Failing, AWorkersErrorIsTheLastLine) {
  const Words job =
      Script("-n 2 -s 1 -H hosts", R"([ $DMLC_TASK_ID = 0 ] || set -- "$@" --bad; "$@")") +
      Words{"sh"} + EndlessTraining();
  ExpectFailure(RunToEnd(job), 2, {"worker 1 on host2 exited with status 2", "'--bad'"});
  ExpectAllEnd(cluster().Members());
}

TEST_P(Failing, AHostThatCannotStartIsNamed) {
  ExpectFailure(RunToEnd(Launch("-n 1 -s 0 -H hosts") + Words{"absent"}), 2,
                {"cannot run 'absent' as worker 0 on host1"});
  const Words job = Script("-n 2 -s 1 -H hosts", "true");
  InstallOtherVersion(2);
  ExpectFailure(RunToEnd(job), 1, {"cannot start on host2", "is Shoal 9", "install the same"});
  RunOn(2, "mount -t tmpfs tmpfs " + std::filesystem::path(Shoal().front()).parent_path().string());
  ExpectFailure(RunToEnd(job), 1, {"cannot start on host2", "Shoal is neither at"});
  folder().Write("hosts", "host1\nhost9\n");
  ExpectFailure(RunToEnd(job), 1, {GetParam() == std::string("slurm") ? "node name" : "on host9"});
  ExpectAllEnd(cluster().Members());
}

TEST_P(Failing, AKilledLauncherLeavesNothingAndSparesAnotherJob) {
  ASSERT_EQ(RunToEnd({"mkfifo", "go"}).status, 0);
  Process doomed(Script("-n 2 -s 1 -H hosts", kStubborn));
  doomed.WaitFor("ready", 2);
  const std::vector<Member> members = cluster().Members();
  const std::vector<Member> launcher = Select(cluster().Members(0), "launch");
  ASSERT_EQ(launcher.size(), 2);

  Process other(
      Script("-n 2 -s 1 -H hosts", R"(echo ready; [ $DMLC_TASK_ID = 0 ] || read go <go; "$@")") +
      Words{"sh"} + Shoal(StrCat(kTrain, "--max-steps 5")));
  other.WaitFor("ready", 2);
  // Stopped first, so that neither can clean up after the other.
  for (const int signal : {SIGSTOP, SIGKILL}) {
    for (const Member& process : launcher) process.Signal(signal);
  }
  ExpectAllEnd(members);

  std::ofstream("go") << "\n";
  const Outcome outcome = other.Finish();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
}

TEST_P(Failing, AKilledLauncherLeavesNothingBehindACutLink) {
  Process job(Script("-n 2 -s 1 -H hosts", kStubborn));
  job.WaitFor("ready", 2);
  std::vector<Member> members = cluster().Members();
  // Slurm's own, which stays to tell the controller.
  std::erase_if(members, [](const Member& member) { return Runs(member, "slurmstepd"); });
  cluster().Cut(2);
  kill(-job.pid(), SIGKILL);
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 128 + SIGKILL, {"the launcher was killed"});
}

INSTANTIATE_TEST_SUITE_P(Each, Failing, AllLaunchers(), NameByLauncher);

TEST_F(FailingOverSsh, HostsThatRefuseOrNeverAnswerAreNamed) {
  folder().Write("refusing", "host1\nhost2:23\n");
  ExpectFailure(RunToEnd(Script("-n 2 -H refusing", "true")), 1,
                {"cannot start on host2:23", "Connection refused"});
  cluster().Cut(1);
  cluster().Cut(2);
  ExpectFailure(RunToEnd(Script("-n 2 -H hosts", "true"), {.variables = {"SHOAL_START_TIMEOUT=1"}}),
                1, {"cannot start on host1 and host2", "SHOAL_START_TIMEOUT"});
}

TEST_F(FailingOverSsh, AWorkerThatLeavesWithoutJoiningIsNamed) {
  ExpectFailure(RunToEnd(Script("-n 2 -s 1 -H hosts", R"([ $DMLC_TASK_ID = 1 ] || exec "$@")") +
                         Words{"sh"} + EndlessTraining()),
                1, {"worker 1 on host2 exited with status 0 without joining"});
}

// A training job that is under way, and notices silence sooner than by default.
class Disturbed : public Launched {
 protected:
  void ExpectEnd(const std::function<void(Process&)>& disturb, const Words& parts) {
    Process job(Launch("-n 2 -s 1 -H hosts") + EndlessTraining(),
                {.variables = {"SHOAL_PEER_TIMEOUT=3"}});
    job.WaitFor(kProgress);
    const std::vector<Member> members = cluster().Members();
    disturb(job);
    ExpectAllEnd(members);
    ExpectFailure(job.Finish(), 1, parts);
  }
};

TEST_F(Disturbed, AKilledProcessIsNamedWithItsHost) {
  ExpectEnd([this](Process&) { cluster().Find("server").Signal(SIGKILL); },
            {"server 0 on host1 was killed by SIGKILL"});
}

TEST_F(Disturbed, AKilledAgentIsNamed) {
  ExpectEnd([this](Process&) { Select(cluster().Members(2), "agent").at(0).Signal(SIGKILL); },
            {"lost host2", "killed"});
}

TEST_F(Disturbed, AFrozenProcessIsNamed) {
  ExpectEnd([this](Process&) { cluster().Find("worker", 1).Signal(SIGSTOP); },
            {"worker 1", "frozen"});
}

TEST_F(Disturbed, AHostThatIsCutOffIsNamed) {
  ExpectEnd([this](Process&) { cluster().Cut(2); }, {"lost host2", "link is cut"});
}

TEST_F(Disturbed, ACutBetweenTwoHostsIsNamed) {
  ExpectEnd([this](Process&) { cluster().Cut(1, 2); }, {"silent"});
}

TEST_F(FailingOverSsh, ACutThatOnlyTensorsCrossIsNamed) {
  folder().Write("hosts", "host0\nhost1\nhost2\n");
  Process job(Launch("-n 2 -s 1 -H hosts --env SHOAL_PEER_TIMEOUT=1.5") + EndlessTraining());
  job.WaitFor(kProgress);
  cluster().Cut(1, 2);
  ExpectFailure(job.Finish(), 1, {"the link between worker 1 and server 0 is cut"});
}

TEST_F(FailingOverSsh, ProcessesMayStartBeforeTheSchedulerDoes) {
  folder().Write("ssh", R"(#!/bin/sh
    case "$*" in *host1*) ;; *) exec /usr/bin/ssh "$@";; esac
    while IFS= read -r line; do
      [ ${#line} -lt 200 ] || sleep 0.5  # Only the tasks take so long a line.
      printf '%s\n' "$line"
    done | /usr/bin/ssh "$@")");
  RunOn(0, "chmod +x ssh");
  const Words slowly = {"sh", "-c", R"(PATH=$PWD:$PATH SHOAL_START_TIMEOUT=20 exec "$@")", "sh"};
  Succeed(cluster().On(0) + slowly + Shoal("launch -n 1 -s 1 -H hosts --") +
          Shoal(StrCat(kTrain, "--max-steps 1")));
}

TEST_F(FailingOverSsh, AStalledReaderDoesNotKeepAFailedJobAlive) {
  ASSERT_EQ(RunToEnd({"mkfifo", "full"}).status, 0);
  Process job(Script("-n 2 -s 0 -H hosts", R"(
    [ $DMLC_TASK_ID = 0 ] || kill -STOP $$
    yes 'a line of output' | head -c 1100000; echo >full; yes 'a line of output')"));
  ASSERT_EQ(ReadFile("full"), "\n");
  std::vector<Member> workers;
  for (const int rank : {0, 1}) workers.push_back(cluster().Find("worker", rank));
  workers[1].Signal(SIGKILL);
  ExpectAllEnd(workers);
  ExpectFailure(job.Finish(), 1, {"worker 1 on host2 was killed by SIGKILL"});
}

}  // namespace
}  // namespace shoal::test
