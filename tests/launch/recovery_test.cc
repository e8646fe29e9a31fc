// Jobs that lose processes, and must end with the weights of an undisturbed run.
#include "support/recovery.h"

#include <random>

namespace shoal::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Recovery = InScratchFolder;

constexpr int kInterval = 10;

ProcessOptions Impatient() { return {.variables = {"SHOAL_PEER_TIMEOUT=2"}}; }

std::string Example() {
  return std::filesystem::path(Shoal().front()).replace_filename("example_resumable");
}

struct Mode {
  std::string name;
  std::string launch;
  std::string train;
  int signal = SIGKILL;
};

void PrintTo(const Mode& mode, std::ostream* out) { *out << mode.name; }

// Workers, servers and the scheduler, but not the launcher's own processes.
std::vector<Member> ListRoles(const Process& job) {
  std::vector<Member> members = job.Members();
  std::erase_if(members, [](const Member& member) {
    const Words words = [&member] {
      std::string line = ReadFile(StrCat("/proc/", member.pid, "/cmdline"));
      std::ranges::replace(line, '\0', ' ');
      return Split(line);
    }();
    return words.size() < 2 || (words[1] != "train" && words[1] != "serve");
  });
  return members;
}

class EachMode : public InScratchFolder, public testing::WithParamInterface<Mode> {};

// SHOAL_TEST_KILLS asks for more.
TEST_P(EachMode, EndsWithTheUndisturbedBits) {
  const char* asked = std::getenv("SHOAL_TEST_KILLS");
  const int kills = asked != nullptr ? std::stoi(asked) : 4;
  const Words launch =
      Shoal(StrCat("launch ", GetParam().launch, " --max-restarts ", kills, " --"));
  const std::string train = StatefulTraining(100 + 60 * kills) + GetParam().train;
  Succeed(launch + Shoal(train + " --model-prefix calm"));

  Process job(
      launch + Shoal(StrCat(train, " --model-prefix hit --report report.json --disp-batches 1",
                            " --snapshot-dir kept --snapshot-steps ", kInterval)),
      Impatient());
  std::mt19937 random(kills + GetParam().name.size());
  for (int kill = 0, step = 0; kill < kills; ++kill) {
    std::vector<Member> roles;
    if (kill % 4 == 3) {  // In the middle of a recovery, as soon as there is a process to hit.
      while (roles.empty()) roles = ListRoles(job);
    } else {
      // Every other one comes as a snapshot is taken.
      step +=
          3 * kInterval + (kill % 2 == 0 ? -step % kInterval : 1 + static_cast<int>(random() % 9));
      job.WaitFor(StrCat(", step ", step, "/"));
      roles = ListRoles(job);
    }
    roles.at((kill + kill / roles.size()) % roles.size()).Signal(GetParam().signal);
    job.WaitFor(StrCat("; restart ", kill + 1, " of"));
  }
  const Outcome outcome = job.Finish();
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
  ExpectResumesFromTheNewest(outcome.output, kInterval);
  EXPECT_EQ(Count(outcome.output, "[launcher] SIGTERM"), 0) << "a restart hides its cause";
  EXPECT_THAT(outcome.output, testing::AllOf(HasSubstr("resumed from"), HasSubstr(kTrainingAgain)));
  EXPECT_THAT(ReadFile("report.json"), HasSubstr(StrCat("\"restarts\": ", kills)));
  EXPECT_EQ(ListSnapshots("kept").size(), 2);
}

INSTANTIATE_TEST_SUITE_P(
    Killed, EachMode,
    testing::Values(Mode{"servers", "-n 2 -s 1", "--cpus 2"},
                    Mode{"frozen", "-n 2 -s 1", "--seed 1", SIGSTOP},
                    Mode{"compressed", "-n 2 -s 2", "--compression topk:0.1"},
                    Mode{"mpi", "-n 2", "--kv-store mpi --cpus 2"},
                    Mode{"frozenmpi", "-n 2", "--kv-store mpi", SIGSTOP},
                    Mode{
                        "pipelines", "-n 4 -s 0",
                        "--group2ctx front=cpu,back=1/cpu --micro-batches 2 --clip-global-norm 1"}),
    [](const testing::TestParamInfo<Mode>& mode) { return mode.param.name; });

TEST_F(Recovery, AUsersOwnLoopSurvives) {
  const Words launch = Shoal("launch -n 2 -s 1 --max-restarts 2 --") + Words{Example()};
  Succeed(launch + Words{"calm", "calm-1.params"});
  Process job(launch + Words{"hit", "hit-1.params"});
  job.WaitFor(StrCat(kCommitted, 200));
  job.Find("worker", 1).Signal(SIGKILL);
  job.WaitFor(StrCat(kCommitted, 800));  // The rate has been adjusted by then.
  job.Find("server").Signal(SIGKILL);
  const Outcome outcome = job.Finish();
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_EQ(Count(outcome.output, "resumed from"), 2);
  EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
}

TEST_F(Recovery, AnErrorThatWouldRepeatIsNotRetried) {
  const Words launch = Shoal("launch -n 2 -s 1 --max-restarts 3 --");
  const std::string train = StatefulTraining(50);
  for (const auto& [command, cause] : std::vector<std::pair<Words, std::string>>{
           {Shoal(train + "--params absent"), "absent"},
           {Shoal(train + "--params absent --kv-store mpi"), "absent"},
           {Shoal(train + "--optimizer sgd --lr 1e38"), "not finite"},
           // Worker 1 fails for want of the shared folder, and its wrapper hides that.
           {{"sh", "-c", R"("$0" own$DMLC_TASK_ID out || [ $DMLC_TASK_ID = 1 ])", Example()},
            "worker 1 failed"},
           {{"sh", "-c", "exit 3"}, "status 3"},
           {{"sh", "-c", "kill -ABRT $$"}, "SIGABRT"}}) {
    const Outcome outcome = RunToEnd(launch + command);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.last_line(), HasSubstr(cause));
    EXPECT_THAT(outcome.output, Not(HasSubstr("restart")));
  }
}

TEST_F(Recovery, AnMpirunThatCannotStartIsNotRetried) {
  const Outcome outcome =
      RunToEnd(Shoal("launch -n 2 --mpi-ranks --max-restarts 3 --env OMPI_MCA_plm=absent -- true"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, Not(HasSubstr("restart")));
}

TEST_F(Recovery, RestartsRunOutAndEachHasItsGeneration) {
  const Outcome outcome = RunToEnd(Shoal("launch -n 1 -s 0 --max-restarts 2 -- sh -c") +
                                   Words{"echo generation $DMLC_NUM_ATTEMPT; kill -KILL $$"});
  ExpectFailure(outcome, 1, {"worker 0 was killed by SIGKILL", "--max-restarts 2 is used up"});
  for (const int generation : {0, 1, 2})
    EXPECT_EQ(Count(outcome.output, StrCat("generation ", generation)), 1);
}

// Each stop is followed by the same command.
TEST_F(Recovery, SigtermTakesASnapshotAndTheLaunchersDeathLosesNone) {
  for (const std::string store : {"dist_sync", "mpi"}) {
    SCOPED_TRACE(store);
    const std::string train = StrCat(StatefulTraining(900), "--disp-batches 10 --kv-store ", store);
    Succeed(Job(2, 1, train + " --model-prefix calm"));
    const Words command = Job(2, 1, StrCat(train, " --model-prefix hit --snapshot-dir ", store));
    const Words targets = store == "mpi"
                              ? Words{"launcher", "all"}
                              : Words{"launcher", "worker", "server", "scheduler", "all"};
    for (const std::string& target : targets) {
      SCOPED_TRACE(target);
      Process job(command);
      job.WaitFor("samples/s");
      if (target == "all") {
        for (const Member& member : job.Members()) {
          if (ReadFile(StrCat("/proc/", member.pid, "/comm")) == "shoal\n") member.Signal(SIGTERM);
        }
      } else {
        (target == "launcher" ? Member::Watch(job.pid()) : job.Find(target)).Signal(SIGTERM);
      }
      const Outcome outcome = job.Finish();
      const std::string newest = ListSnapshots(store).back();
      const int step = std::stoi(newest.substr(newest.find('-') + 1));
      ExpectFailure(outcome, 1,
                    {StrCat("SIGTERM stopped training after step ", step, ", which has its")});
    }
    {
      Process job(command);
      job.WaitFor("samples/s");
      kill(job.pid(), SIGKILL);
      EXPECT_THAT(job.Finish().output, HasSubstr("resumed from"));
    }
    EXPECT_THAT(Succeed(command), HasSubstr("resumed from"));
    EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
  }
}

TEST_F(Recovery, APreemptedWorkerIsRestartedWithNothingLost) {
  Process job(Shoal("launch -n 2 -s 1 --max-restarts 1 --") +
              Shoal(StatefulTraining(400) + "--snapshot-dir kept --disp-batches 10 --staleness 2"));
  job.WaitFor("samples/s");
  job.Find("worker", 1).Signal(SIGTERM);
  const Outcome outcome = job.Finish();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output,
              testing::AllOf(HasSubstr("resumed from"), Not(HasSubstr("rolls back"))));
}

}  // namespace
}  // namespace shoal::test
