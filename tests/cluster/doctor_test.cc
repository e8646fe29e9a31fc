// `shoal doctor` on separate hosts.
#include <gmock/gmock.h>

#include "launched.h"

namespace shoal::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

using Examining = EachLauncher;
using Problems = Launched;

TEST_P(Examining, HealthyHostsGetATable) {
  EXPECT_THAT(Succeed(Doctor("-H hosts")),
              AllOf(ContainsRegex("\nhost1 [^\n]* 10.77.0.2 [^\n]*bit/s to host2\n"),
                    ContainsRegex("\nhost2 [^\n]* 10.77.0.3 [^\n]*bit/s to host1\n")));
  ExpectAllEnd(cluster().Members());
}

INSTANTIATE_TEST_SUITE_P(Each, Examining, AllLaunchers(), NameByLauncher);

TEST_F(Problems, ASlowLinkIsMeasuredAndPointedOut) {
  cluster().Shape(2, "20mbit");
  EXPECT_THAT(Succeed(Doctor(StrCat("-H ", Cluster::kHostfile))),
              AllOf(ContainsRegex(" [12]?[0-9] Mbit/s to host2\n"),
                    HasSubstr("note: host1 to host2 is much slower")));
}

TEST_F(Problems, EachUnfitHostGetsItsRemedyAndTheRestAreStillExamined) {
  folder().Write("hosts", "host0\nhost1:23\nhost2\nhost1\n");
  InstallOtherVersion(2);
  const Outcome outcome = RunToEnd(Doctor("-H hosts"));
  ExpectFailure(outcome, 1, {"2 problems"});
  EXPECT_THAT(
      outcome.output,
      AllOf(ContainsRegex("problem: host1:23: [^\n]*refused[^\n]*'ssh ssh://host1:23 true'"),
            ContainsRegex("problem: host2: [^\n]*install the same"),
            HasSubstr("bit/s to host1\n")));
}

TEST_F(Problems, ABusyPortAndABlockedPathAreFound) {
  ExpectFailure(RunToEnd(Doctor("-H hosts --port 22")), 1,
                {"host1", "port 22", "in use", "--port"});
  cluster().Cut(1, 2);
  const Outcome outcome =
      RunToEnd(Doctor(StrCat("-H ", Cluster::kHostfile)), {.variables = {"SHOAL_PEER_TIMEOUT=2"}});
  ExpectFailure(outcome, 1,
                {"2 problems", "host1 cannot be reached", "from host2", "any TCP port"});
}

}  // namespace
}  // namespace shoal::test
