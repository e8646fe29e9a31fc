// The cluster that the other tests run on.
#include <gmock/gmock.h>

#include "support/cluster.h"
#include "support/jobs.h"

namespace shoal::test {
namespace {

using Rig = ClusterTest;

TEST_F(Rig, HostsAreSeparateAndLinksCanBeCut) {
  const Cluster cluster({.ssh = true});
  const Cluster other({.hosts = 1});
  const Words ssh = cluster.On(0) + Split("ssh -o ConnectTimeout=1");
  EXPECT_EQ(Succeed(ssh + Split("host1 hostname")), "host1\n");
  EXPECT_EQ(Succeed(other.On(0) + Split("cat /run/rig/hostfile")), "host0\n");

  cluster.Cut(0, 1);
  EXPECT_THAT(RunToEnd(ssh + Split("host1 true")).output, testing::HasSubstr("timed out"));
  Succeed(ssh + Split("host2 true"));
  cluster.Mend();
  Succeed(ssh + Split("host1 true"));
}

TEST(DISABLED_RigOwner, Waits) {
  const Cluster cluster({.hosts = 2, .ssh = true, .slurm = true});
  std::puts("ready");
  std::fflush(stdout);
  pause();
}

TEST_F(Rig, EndsWithATestThatIsKilled) {
  Process owner(ThisTest("RigOwner.Waits"));
  owner.WaitFor("ready");
  const std::vector<Member> members = owner.Members();
  EXPECT_GE(members.size(), 10);
  kill(owner.pid(), SIGKILL);
  ExpectAllEnd(members);
}

}  // namespace
}  // namespace shoal::test
