// `shoal launch` with shell scripts for workers.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>

#include "launch/job_state.h"
#include "support/process.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

using Supervision = InScratchFolder;

Words Script(const std::string& flags, const std::string& script) {
  return Shoal("launch " + flags + " -- sh -c") + Words{script};
}

// Starts processes that are hard to end: deaf to SIGTERM, orphaned in a new session, and stopped.
constexpr const char* kStubbornWorker = R"(
  trap '' TERM
  (setsid sh -c 'echo ready; exec sleep 1000' &)
  sleep 1000 & kill -STOP $!
  echo ready
  sleep 1000)";

TEST_F(Supervision, ArgumentsArriveIntact) {
  const Words words = {"a b", "", "[x,y]", "--", "-n", "'\"$HOME;*", "train", "--help"};
  const Outcome outcome = RunToEnd(Shoal("launch -n 1 -s 0 -- printf <%s>\\n") + words);
  Words expected;
  for (const std::string& word : words) expected.push_back("<" + word + ">");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(Lines(outcome.output), expected);
}

TEST_F(Supervision, AProfileThatNobodyWritesIsNamed) {
  const std::string flags = "-n 2 -s 0 --profile trace.json";
  const std::string warning = "no trace to 'trace.json'";
  EXPECT_EQ(Count(RunToEnd(Script(flags, "true")).output, warning), 1);
  EXPECT_EQ(Count(RunToEnd(Script(flags, "echo >$SHOAL_PROFILE")).output, warning), 0);
  const Outcome stale = RunToEnd(Script(flags, "true"));
  EXPECT_EQ(stale.status, 0);
  EXPECT_EQ(Count(stale.output, warning), 1);
}

TEST_F(Supervision, EveryProcessKnowsItsPlace) {
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(0, sizeof cores, &cores), 0);
  const std::string share = StrCat(std::max(1, CPU_COUNT(&cores) / 2));
  Process job(Script("-n 2", "echo ready; kill -STOP $$"));
  job.WaitFor("ready", 2);

  Words places;
  Member scheduler = job.Find("scheduler");
  for (Member& member : job.Members()) {
    auto& variables = member.variables;
    if (!variables.contains("DMLC_ROLE")) continue;
    places.push_back(StrCat(variables["DMLC_ROLE"], " ", variables["DMLC_TASK_ID"], " with ",
                            variables["OMP_NUM_THREADS"]));
    EXPECT_EQ(variables["DMLC_NUM_WORKER"], "2");
    EXPECT_EQ(variables["DMLC_NUM_SERVER"], "2");
    EXPECT_EQ(variables["DMLC_PS_ROOT_URI"], "127.0.0.1");
    EXPECT_EQ(variables["DMLC_PS_ROOT_PORT"], scheduler.variables.at("DMLC_PS_ROOT_PORT"));
    EXPECT_EQ(variables["SHOAL_JOB_ID"], scheduler.variables.at("SHOAL_JOB_ID"));
  }
  EXPECT_THAT(places,
              UnorderedElementsAre("scheduler 0 with 1", "server 0 with 1", "server 1 with 1",
                                   "worker 0 with " + share, "worker 1 with " + share));
}

TEST_F(Supervision, ThreadsFollowTheAffinityMaskUnlessTheUserChose) {
  const Words job = Script("-n 1 -s 0", "echo $OMP_NUM_THREADS");
  EXPECT_EQ(RunToEnd(Words{"taskset", "-c", StrCat(sched_getcpu())} + job).output, "1\n");
  EXPECT_EQ(RunToEnd(job, {.variables = {"OMP_NUM_THREADS=7"}}).output, "7\n");
}

TEST_F(Supervision, WorkersThatNeverJoinEndTheJobWell) {
  const Outcome outcome = RunToEnd(Shoal("launch -n 3 -s 2 -- true"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output, "");
}

TEST_F(Supervision, SuccessLeavesNoBackgroundProcess) {
  EXPECT_EQ(RunToEnd(Script("-n 2 -s 0", "setsid sleep 1000 >/dev/null 2>&1 &")).status, 0);
}

TEST_F(Supervision, AnotherProgramsFailureIsNamedWithItsLastLine) {
  const Outcome outcome = RunToEnd(Script("-n 3 -s 1", R"(
    [ $DMLC_TASK_ID = 2 ] || exec sleep 1000
    echo Traceback >&2; printf 'bad value' >&2; exit 3)"));
  ExpectFailure(outcome, 1, {"worker 2 exited with status 3", "bad value"});
}

TEST_F(Supervision, AnErrorThatAWrapperIgnoresIsStillShown) {
  const Outcome outcome = RunToEnd(Script("-n 1 -s 0", "shoal inspect absent.json || true"));
  ExpectFailure(outcome, 0, {"absent.json"});
}

TEST_F(Supervision, LinesNeverMixAndNoneIsLost) {
  // awk writes whole blocks into a pipe, and those end in the middle of a line.
  const Outcome outcome = RunToEnd(Script("-n 3 -s 0", R"(
    awk -v r=$DMLC_TASK_ID 'BEGIN { for (i = 0; i < 40000; i++) print r, i, "some more words" }'
    printf "$DMLC_TASK_ID 40000 some more words")"));
  std::vector<int> next(3, 0);
  for (const std::string& line : Lines(outcome.output)) {
    const int rank = line.at(0) - '0';
    ASSERT_EQ(line, StrCat(rank, " ", next.at(rank)++, " some more words"));
  }
  EXPECT_THAT(next, ElementsAre(40001, 40001, 40001));
}

TEST_F(Supervision, StdoutAndStderrStayApart) {
  RunToEnd(Words{"sh", "-c", R"("$@" >out 2>err)", "sh"} +
           Script("-n 1 -s 0", "echo result; echo remark >&2"));
  EXPECT_EQ(ReadFile("out"), "result\n");
  EXPECT_EQ(ReadFile("err"), "remark\n");
}

TEST_F(Supervision, OtherLinesGoAboveTheFirstWorkersBar) {
  ASSERT_EQ(RunToEnd({"mkfifo", "go", "done"}).status, 0);
  Process job(Script("-n 2 -s 0", R"(
    if [ $DMLC_TASK_ID = 0 ]; then
      printf '\rbar %s' "`stty size <&2`" >&2; read line <done
    else
      read line <go; [ -t 2 ] || echo plain >&2
    fi; true)"),
              {.terminal = true});
  job.WaitFor("bar 24 100");
  std::ofstream("go") << "\n";
  job.WaitFor("bar 24 100\r\033[Kplain\r\nbar 24 100");
  std::ofstream("done") << "\n";
  EXPECT_EQ(job.Finish().status, 0);
}

TEST_F(Supervision, KilledLauncherLeavesNotEvenStubbornProcesses) {
  Process job(Script("-n 2 -s 1", kStubbornWorker));
  job.WaitFor("ready", 4);
  const std::vector<Member> members = job.Members();
  ASSERT_GE(members.size(), 8);
  kill(-job.pid(), SIGKILL);
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 128 + SIGKILL, {"the launcher was killed"});
  EXPECT_EQ(job.Members().size(), 0);
}

TEST_F(Supervision, KilledSupervisorLeavesNotEvenStubbornProcesses) {
  Process job(Script("-n 2 -s 1", kStubbornWorker));
  job.WaitFor("ready", 4);
  const std::vector<Member> members = job.Members();
  for (const Member& member : members) {
    if (member.pid != job.pid() && !member.variables.contains("DMLC_ROLE")) member.Signal(SIGKILL);
  }
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 1, {"supervisor was killed by SIGKILL"});
  EXPECT_EQ(job.Members().size(), 0);
}

TEST_F(Supervision, WorkersGetSigtermBeforeSigkill) {
  Process job(Script("-n 1 -s 0", R"(
    trap 'echo saved; exit' TERM
    sh -c 'echo ready; exec sleep 1000' & wait)"));
  job.WaitFor("ready");
  kill(job.pid(), SIGTERM);
  const Outcome outcome = job.Finish();
  EXPECT_THAT(outcome.output, HasSubstr("saved"));
  ExpectFailure(outcome, 1, {"the launcher got SIGTERM"});
}

TEST_F(Supervision, AStalledReaderDoesNotKeepAFailedJobAlive) {
  // Worker 0 gets past `head` only when the pipe to this test is full.
  ASSERT_EQ(RunToEnd({"mkfifo", "full"}).status, 0);
  Process job(Script("-n 2 -s 0", R"(
    [ $DMLC_TASK_ID = 0 ] || kill -STOP $$
    yes 'a line of output' | head -c 500000; echo >full; yes 'a line of output')"));
  ASSERT_EQ(ReadFile("full"), "\n");
  job.WaitFor("a line");
  std::vector<Member> workers;
  for (const int rank : {0, 1}) workers.push_back(job.Find("worker", rank));
  workers[1].Signal(SIGKILL);
  ExpectAllEnd(workers);
  ExpectFailure(job.Finish(), 1, {"worker 1 was killed by SIGKILL"});
}

TEST_F(Supervision, AProcessThatWasNotStartedByTheLauncherIsSpared) {
  // The shell's cat becomes a child of the launcher, and has to outlive it.
  Process job(Words{"bash", "-c", R"(exec > >(cat; echo spared >&2); exec "$@")", "bash"} +
              Script("-n 1 -s 0", "echo result"));
  EXPECT_THAT(Lines(job.Finish().output), ElementsAre("result", "spared"));
}

// The orders of events that real processes reach only by chance.
class FirstCause : public testing::Test {
 protected:
  static constexpr size_t kScheduler = 0;
  static constexpr size_t kWorker0 = 1;
  static constexpr size_t kWorker1 = 2;

  void Exit(size_t task, int status, const std::string& line = "") {
    state_.OnErrorLine(task, line);
    state_.OnExit({}, task, W_EXITCODE(status, 0));
  }
  std::string Cause(int seconds) const {
    const auto verdict = state_.Judge(launch::Clock::time_point(std::chrono::seconds(seconds)));
    return verdict ? verdict->cause : "undecided";
  }

 private:
  launch::JobState state_{{{Role::kScheduler, 0}, {Role::kWorker, 0}, {Role::kWorker, 1}}};
};

TEST_F(FirstCause, IsNotAPeerThatExitsSooner) {
  Exit(kScheduler, 1, "shoal: stopped: worker 1 failed");
  Exit(kWorker0, 1, "shoal: stopped: worker 1 failed");
  EXPECT_EQ(Cause(0), "undecided");
  Exit(kWorker1, 1, "shoal: error: disk full");
  EXPECT_EQ(Cause(0), "worker 1 exited with status 1: disk full");
}

TEST_F(FirstCause, IsWhatAPeerSaysOfAProcessThatNeverExits) {
  Exit(kScheduler, 1, "shoal: stopped: worker 1 is silent");
  EXPECT_EQ(Cause(1), "worker 1 is silent");
}

TEST_F(FirstCause, IsFoundBehindAWrapperThatExitsWell) {
  Exit(kWorker1, 0, "shoal: error: disk full");
  Exit(kWorker0, 0, "shoal: stopped: worker 1 failed");
  Exit(kScheduler, 1, "shoal: stopped: worker 1 failed");
  EXPECT_EQ(Cause(0), "worker 1 failed: disk full");
}

}  // namespace
}  // namespace shoal::test
