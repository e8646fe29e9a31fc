// Wrong calls, and training jobs whose processes die.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <set>

#include "support/process.h"

namespace shoal::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::SizeIs;
using testing::StartsWith;

using Faults = InScratchFolder;

constexpr const char* kTrain = "train --network mlp --dataset synthetic ";
// A line that worker 0 prints only once training is under way.
constexpr const char* kProgress = "samples/s";

Words EndlessTraining() { return Shoal(StrCat(kTrain, "--num-epochs 100000 --disp-batches 20")); }
Words EndlessJob() { return Shoal("launch -n 2 -s 2 --") + EndlessTraining(); }

// The local addresses, in the kernel's hexadecimal, at which the processes listen for TCP.
Words ListeningAddresses(const std::vector<Member>& members) {
  std::set<std::string> open_files;
  for (const Member& member : members) {
    for (const auto& fd :
         std::filesystem::directory_iterator(StrCat("/proc/", member.pid, "/fd"))) {
      std::error_code closed_meanwhile;
      open_files.insert(std::filesystem::read_symlink(fd, closed_meanwhile));
    }
  }
  Words addresses;
  for (const std::string& line : Lines(ReadFile("/proc/net/tcp") + ReadFile("/proc/net/tcp6"))) {
    Words fields = Split(line);
    std::erase(fields, "");
    if (fields.at(3) == "0A" && open_files.contains("socket:[" + fields.at(9) + "]")) {
      addresses.push_back(fields[1]);
    }
  }
  return addresses;
}

TEST_F(Faults, WrongCallsExitWith2AndOneLine) {
  const std::string train = kTrain;
  const std::vector<std::pair<std::string, Words>> calls = {
      {"", {"command is missing"}},
      {"trian", {"'trian'", "did you mean 'train'"}},
      {train + "--batchsize 3", {"'--batchsize'", "did you mean '--batch-size'"}},
      {train + "--batch-size many", {"--batch-size", "'many'"}},
      {train + "--batch-size 0", {"--batch-size", "0"}},
      {train + "--seed -1", {"--seed", "'-1'"}},
      {train + "--lr nan", {"--lr", "'nan'"}},
      {train + "--lr", {"--lr"}},
      {train + "stray", {"'stray'"}},
      {"train --network lenett --dataset synthetic", {"lenett", "'lenet'"}},
      {"train --network mlp", {"--dataset"}},
      {"predict --symbol a --params b --data c", {"--output"}},
      {"inspect", {"symbol"}},
      {"serve", {"DMLC_ROLE"}},
      {"launch -- true", {"--num-workers"}},
      {"launch -n 0 -- true", {"--num-workers", "0"}},
      {"launch -n 60000 -- true", {"60000", "limit"}},
      {"launch -n 1", {"command is missing"}},
      {"launch -n 1 true", {"'true'", "put --"}},
      {"launch -n 1 --launcher yarn -- true", {"'yarn'", "local"}},
      {"launch -n 2 -- no-such-program", {"'no-such-program'", "No such file"}},
      {"launch -n 3 -- shoal " + train + "--batchsize 3", {"status 2", "'--batchsize'"}},
  };
  for (const auto& [arguments, parts] : calls) {
    SCOPED_TRACE(arguments);
    const Outcome outcome = RunToEnd(Shoal(arguments));
    ExpectFailure(outcome, 2, parts);
    EXPECT_THAT(Lines(outcome.output), SizeIs(1));
  }
}

TEST_F(Faults, HelpAndVersionAreNoFailures) {
  for (const auto& [arguments, part] :
       {std::pair("--version", "shoal 0."), std::pair("--help", "predict"),
        std::pair("train --help", "--model-prefix"), std::pair("launch -h", "--num-servers")}) {
    const Outcome outcome = RunToEnd(Shoal(arguments));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.output, HasSubstr(part));
  }
}

struct Death {
  std::string role;
  int rank;
  std::string name;
};

void PrintTo(const Death& death, std::ostream* out) { *out << death.role << death.rank; }

class Killing : public InScratchFolder, public testing::WithParamInterface<Death> {};

TEST_P(Killing, EndsTheJobAndNamesTheProcess) {
  Process job(EndlessJob());
  job.WaitFor(kProgress);
  const std::vector<Member> members = job.Members();
  job.Find(GetParam().role, GetParam().rank).Signal(SIGKILL);
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 1, {GetParam().name + " was killed by SIGKILL"});
}

INSTANTIATE_TEST_SUITE_P(EachRole, Killing,
                         testing::Values(Death{"worker", 0, "worker 0"},
                                         Death{"worker", 1, "worker 1"},
                                         Death{"server", 1, "server 1"},
                                         Death{"scheduler", 0, "the scheduler"}));

TEST_F(Faults, KillingTheLauncherEndsTheJob) {
  Process job(EndlessJob());
  job.WaitFor(kProgress);
  const std::vector<Member> members = job.Members();
  kill(job.pid(), SIGKILL);
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 128 + SIGKILL, {"the launcher was killed"});
}

TEST_F(Faults, CtrlCEndsTheJob) {
  Process job(EndlessJob());
  job.WaitFor(kProgress);
  const std::vector<Member> members = job.Members();
  kill(-job.pid(), SIGINT);
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 1, {"Ctrl-C"});
}

TEST_F(Faults, CtrlZPausesTheJobWithoutHarm) {
  Process job(Shoal("launch -n 2 -s 1 --") + Shoal(StrCat(kTrain, "--max-steps 300")));
  job.WaitFor(kProgress);
  kill(-job.pid(), SIGTSTP);
  int status = 0;
  ASSERT_EQ(waitpid(job.pid(), &status, WUNTRACED), job.pid());
  ASSERT_TRUE(WIFSTOPPED(status));
  kill(-job.pid(), SIGCONT);
  const Outcome outcome = job.Finish();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
}

TEST_F(Faults, AFrozenProcessIsNamedAndEnded) {
  Process job(EndlessJob());
  job.WaitFor(kProgress);
  const std::vector<Member> members = job.Members();
  job.Find("server", 1).Signal(SIGSTOP);
  ExpectAllEnd(members);
  ExpectFailure(job.Finish(), 1, {"server 1"});
}

TEST_F(Faults, AWorkerThatLeavesWithoutJoiningIsNamed) {
  Process job(Shoal("launch -n 2 -s 1 -- sh -c") +
              Words{R"([ $DMLC_TASK_ID = 1 ] || exec "$@")", "sh"} + EndlessTraining());
  ExpectFailure(job.Finish(), 1, {"worker 1 exited with status 0 without joining"});
}

TEST_F(Faults, AJobListensOnLoopbackOnlyAndItsPortIsBusy) {
  Process job(EndlessJob());
  job.WaitFor(kProgress);
  // One for each process: workers listen too, as relays.
  EXPECT_THAT(ListeningAddresses(job.Members()), AllOf(SizeIs(5), Each(StartsWith("0100007F:"))));

  const std::string port = job.Find("worker").variables.at("DMLC_PS_ROOT_PORT");
  const Words second =
      Shoal("launch -n 1 --port " + port + " --") + Shoal(StrCat(kTrain, "--max-steps 1"));
  ExpectFailure(RunToEnd(second), 1, {"port " + port, "in use"});

  kill(job.pid(), SIGTERM);
  job.Finish();
  EXPECT_EQ(RunToEnd(second).status, 0);
}

using Errors = InScratchFolder;

TEST_F(Errors, AQuotedFileIsShortenedAndCannotSteerTheTerminal) {
  folder().Write("long.json", "\"" + std::string(100'000, 'x'));
  EXPECT_LT(RunToEnd(Shoal("inspect long.json")).output.size(), 5000);
  ExpectFailure(RunToEnd(Shoal("inspect \x1b[2J\n.json")), 1, {"?[2J?.json"});
}

TEST_F(Errors, AFileSizeLimitIsNamedAndLeavesNoFile) {
  const Words limited = {"sh", "-c", R"(ulimit -f 100; exec "$@")", "sh"};
  ExpectFailure(RunToEnd(limited + Shoal(StrCat(kTrain, "--max-steps 1 --model-prefix m"))), 1,
                {"m-0001.params", "too large"});
  EXPECT_TRUE(folder().List().empty());
}

class ByHand : public InScratchFolder {
 protected:
  ProcessOptions As(const std::string& role) const {
    return {.variables = {"DMLC_ROLE=" + role, "DMLC_NUM_WORKER=1", "DMLC_NUM_SERVER=1",
                          "DMLC_PS_ROOT_URI=127.0.0.1", "DMLC_PS_ROOT_PORT=" + free_port_}};
  }
  static Words Train() { return Shoal(StrCat(kTrain, "--max-steps 3")); }

 private:
  std::string free_port_ =
      RunToEnd(Shoal("launch -n 1 -s 0 -- printenv DMLC_PS_ROOT_PORT")).last_line();
};

TEST_F(ByHand, OneCommandServesInEveryRole) {
  Process scheduler(Train(), As("scheduler"));
  Process server(Train(), As("server"));
  for (const Outcome& outcome :
       {RunToEnd(Train(), As("worker")), server.Finish(), scheduler.Finish()}) {
    EXPECT_EQ(outcome.status, 0) << outcome.output;
  }
}

TEST_F(ByHand, AMissingRoleIsNamed) {
  ProcessOptions impatient = As("scheduler");
  impatient.variables.emplace_back("SHOAL_START_TIMEOUT=0.2");
  ExpectFailure(RunToEnd(Shoal("serve"), impatient), 1, {"server 0", "worker 0"});
  ExpectFailure(RunToEnd(Train(), As("chief")), 1, {"DMLC_ROLE", "'chief'"});
  ExpectFailure(RunToEnd(Train(), {.variables = {"DMLC_ROLE=worker"}}), 1, {"DMLC_NUM_WORKER"});
}

}  // namespace
}  // namespace shoal::test
