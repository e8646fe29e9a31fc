#include "support/cluster.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "engine/text.h"
#include "support/jobs.h"

namespace shoal::test {
namespace {

using launch::Pipe;

bool IsDaemon(const std::filesystem::path& process) {
  static const std::set<std::string> names = {"munged\n", "slurmctld\n", "slurmd\n",
                                              "slurmscriptd\n", "sshd\n"};
  return names.contains(ReadFile(process / "comm"));
}

// Empty for a process that has ended.
std::filesystem::path NetworkOf(const std::filesystem::path& process) {
  std::error_code gone;
  return std::filesystem::read_symlink(process / "ns/net", gone);
}

}  // namespace

std::string Cluster::FindObstacle() {
  const Outcome outcome = RunToEnd({SHOAL_CLUSTER_SCRIPT, "check"});
  return outcome.status == 0 ? "" : StrCat("no cluster: ", outcome.output);
}

Cluster::Cluster(const ClusterOptions& options) : hosts_(options.hosts) {
  const std::string command = StrCat(R"(exec "$0" up )", hosts_, options.ssh ? " --ssh" : "",
                                     options.slurm ? " --slurm" : "");
  Pipe input = Pipe::Open();
  Pipe output = Pipe::Open();
  id_ = Checked(fork(), "fork");
  if (id_ == 0) {
    dup2(input.reader.get(), STDIN_FILENO);
    dup2(output.writer.get(), STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    execlp("sh", "sh", "-c", command.c_str(), SHOAL_CLUSTER_SCRIPT, nullptr);
    _exit(127);
  }
  lifeline_ = std::move(input.writer);
  output.writer.Close();
  std::array<char, 32> line{};
  Require(read(output.reader.get(), line.data(), line.size()) > 0, "the cluster did not start");
}

Cluster::~Cluster() {
  lifeline_.Close();
  waitpid(id_, nullptr, 0);
}

Words Cluster::On(int host) const { return Script("on " + Name(host)); }

void Cluster::Shape(int host, const std::string& rate) const {
  Succeed(Script(StrCat("shape ", Name(host), " ", rate)));
}

void Cluster::Lose(int host, int percent) const {
  Succeed(Script(StrCat("lose ", Name(host), " ", percent)));
}

void Cluster::Cut(int host) const { Succeed(Script("cut " + Name(host))); }

void Cluster::Cut(int host, int other) const {
  Succeed(Script(StrCat("cut ", Name(host), " ", Name(other))));
}

void Cluster::Mend() const { Succeed(Script("mend")); }

std::vector<Member> Cluster::Members(int host) const {
  const std::string first(
      Trim(ReadFile(StrCat("/proc/", id_, "/root/run/rig/", Name(host), ".pid"))));
  const std::filesystem::path network = NetworkOf("/proc/" + first);
  Require(!network.empty(), Name(host), " is not running");
  std::vector<Member> members;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    const auto pid = ParseNumber<pid_t>(name);
    if (!pid || name == first || NetworkOf(entry) != network || IsDaemon(entry)) continue;
    // These two stand outside the host, and wait for a process in it.
    const std::string program = ReadFile(entry.path() / "comm");
    if (program == "unshare\n" || program == "nsenter\n") continue;
    if (Member member = Member::Watch(*pid); member.pidfd.is_open()) {
      members.push_back(std::move(member));
    }
  }
  return members;
}

std::vector<Member> Cluster::Members() const {
  std::vector<Member> members;
  for (int host = 0; host < hosts_; ++host) {
    std::ranges::move(Members(host), std::back_inserter(members));
  }
  return members;
}

Member Cluster::Find(const std::string& role, int rank) const {
  return FindRole(Members(), role, rank);
}

Words Cluster::Script(const std::string& arguments) const {
  return Words{"env", StrCat("SHOAL_CLUSTER=", id_), SHOAL_CLUSTER_SCRIPT} + Split(arguments);
}

void ClusterTest::SetUp() {
  const std::string obstacle = Cluster::FindObstacle();
  if (!obstacle.empty()) GTEST_SKIP() << obstacle;
}

}  // namespace shoal::test
