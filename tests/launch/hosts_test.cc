// Hostfiles, and what can be told of the flags for other hosts without any.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "launch/hostfile.h"
#include "net/job_key.h"
#include "support/jobs.h"

namespace shoal::test {
namespace {

using launch::Host;
using launch::Placement;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Hosts = InScratchFolder;

Words Describe(const std::vector<Host>& hosts) {
  Words words;
  for (const Host& host : hosts) words.push_back(StrCat(host.label(), "*", host.slots));
  return words;
}

std::vector<Host> Parse(const std::string& text) { return launch::ParseHostfile(text, "hosts"); }

TEST(Hostfile, TakesTheFormsThatPeopleAndEditorsWrite) {
  for (const char* text : {
           "a slots=2\nb.example.org\nme@10.0.0.7:2222\n",
           "a slots=2\r\nb.example.org\r\nme@10.0.0.7:2222",
           "a slots=2\rb.example.org\rme@10.0.0.7:2222\r",
           "\xEF\xBB\xBF# rack 1\n\n\ta\tSlots = 2 max_slots=8 # new\n  \nb.example.org#old\n"
           "me@10.0.0.7:2222  \n\n",
       }) {
    EXPECT_THAT(Describe(Parse(text)), ElementsAre("a*2", "b.example.org*1", "me@10.0.0.7:2222*1"));
  }
}

TEST(Hostfile, RefusesTheRestByLine) {
  for (const char* line : {"-oProxyCommand=id",
                           "-v",
                           "-l@a",
                           "me@-v",
                           "@a",
                           "a;id",
                           "$(id)",
                           "a,b",
                           "a b",
                           "::1",
                           "a:",
                           "a:65536",
                           "a slots=0",
                           "a slots=two",
                           "a slots=",
                           "a slots",
                           "a slots=1 slots=2",
                           "a slot=2",
                           "slots=2",
                           "node[1-4]",
                           "../a"}) {
    EXPECT_THAT([&] { Parse(StrCat("# first\r\ngood\r\n", line)); },
                ThrowsMessage<Error>(HasSubstr("hosts, line 3: ")))
        << line;
  }
  EXPECT_THAT([] { Parse("# none\n\n"); }, ThrowsMessage<Error>(HasSubstr("names no host")));
  EXPECT_THAT([] { Parse({"\xFF\xFEz\0", 4}); }, ThrowsMessage<Error>(HasSubstr("UTF-16")));
}

TEST(Placement, WorkersFillSlotsAndStartOver) {
  const Placement placement = Placement::Make(Parse("a slots=2\nb\na\n"), 6, 3);
  EXPECT_THAT(placement.workers, ElementsAre(0, 0, 1, 0, 0, 0));
  EXPECT_THAT(placement.servers, ElementsAre(0, 1, 0));
  EXPECT_THAT(Describe(placement.hosts), ElementsAre("a*5", "b*1"));
}

TEST(Placement, ServersTakeIdleHostsAndTheRestAreLeftAlone) {
  const Placement placement = Placement::Make(Parse("a\nb\nc\nd\n"), 2, 1);
  EXPECT_THAT(placement.servers, ElementsAre(2));
  EXPECT_THAT(Describe(placement.hosts), ElementsAre("a*1", "b*1", "c*0"));
}

// None of these gets as far as running ssh, mpirun or Slurm.
TEST_F(Hosts, WrongCallsNameTheRemedy) {
  folder().Write("hosts", "localhost:2\n");
  const std::vector<std::pair<std::string, Words>> calls = {
      {"--launcher ssh", {"-H HOSTFILE"}},
      {"--launcher shh", {"'shh'", "'ssh'"}},
      {"--launcher sge", {"'sge'", "use ssh"}},
      {"--launcher local -H hosts", {"leave out -H"}},
      {"--launcher mpi -H hosts", {"'localhost:2'", "'localhost slots=N'"}},
      {"--sync-dst-dir /copy", {"--sync-dst-dir", "-H"}},
      {"-H hosts --sync-dst-dir copy", {"'copy'", "begins with /"}},
      {"--env NO_SUCH_VARIABLE", {"NO_SUCH_VARIABLE", "not set"}},
      {"--env-worker A-B:1", {"--env-worker", "'A-B'"}},
      {"--env-server DMLC_ROLE:worker", {"DMLC_ROLE", "sets itself"}},
  };
  for (const auto& [flags, parts] : calls) {
    SCOPED_TRACE(flags);
    ExpectFailure(RunToEnd(Shoal(StrCat("launch -n 1 ", flags, " -- true"))), 2, parts);
  }
  ExpectFailure(RunToEnd(Shoal("doctor -H absent")), 1, {"'absent'", "No such file"});
  ExpectFailure(RunToEnd(Shoal("doctor -H .")), 1, {"'.'", "Is a directory"});
  ExpectFailure(RunToEnd(Shoal("doctor -H /dev/zero")), 1, {"larger than"});
}

TEST_F(Hosts, TheLocalLauncherTakesTheSameFlags) {
  EXPECT_EQ(Succeed(Shoal("launch -n 1 -s 0 --p3 --env A=1 --env B=2 --env-worker B:x=y "
                          "--trusted-network --interface eth9 -- "
                          "printenv A B SHOAL_TRUSTED_NETWORK SHOAL_INTERFACE")),
            "1\nx=y\n1\neth9\n");
}

TEST_F(Hosts, TheDoctorExaminesThisMachine) {
  EXPECT_THAT(RunToEnd(Shoal("doctor")).output,
              AllOf(HasSubstr("127.0.0.1"), HasSubstr("bit/s to localhost")));
}

using Keygen = InScratchFolder;

TEST_F(Keygen, MakesAPrivateKeyAndNeverReplacesOne) {
  EXPECT_EQ(Succeed(Shoal("keygen a")), "");
  Succeed(Shoal("keygen b"));
  const std::string key = JobKey::Read("a").Text();
  EXPECT_NE(key, JobKey::Read("b").Text());
  struct stat status {};
  ASSERT_EQ(stat("a", &status), 0);
  EXPECT_EQ(status.st_mode & ALLPERMS, 0600);

  ExpectFailure(RunToEnd(Shoal("keygen a")), 1, {"'a'", "exists"});
  EXPECT_EQ(ReadFile("a"), key + "\n");
}

}  // namespace
}  // namespace shoal::test
