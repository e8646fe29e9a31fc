#pragma once

#include <string>
#include <vector>

#include "support/process.h"

namespace shoal::test {

struct ClusterOptions {
  int hosts = 3;
  bool ssh = false;    // ssh and mpirun reach every host.
  bool slurm = false;  // srun does.
};

// Separate hosts on this machine, which cluster.sh describes. They and all that runs on them end
// with this object, or with the process.
class Cluster {
 public:
  // Lists every host. Only the hosts see this file.
  static constexpr const char* kHostfile = "/run/rig/hostfile";

  // Why this process cannot make a cluster; empty if it can.
  static std::string FindObstacle();
  static std::string Name(int host) { return StrCat("host", host); }
  // On its interface eth0.
  static std::string Address(int host) { return StrCat("10.77.0.", host + 1); }

  explicit Cluster(const ClusterOptions& options = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // Goes before a command, to run it on the host. The command is then the child of Process::pid(),
  // and sees other process ids than the test does.
  Words On(int host) const;

  // Limits the host's link in each direction, as to "100mbit". "off" lifts the limit.
  void Shape(int host, const std::string& rate) const;
  // These drop packets in both directions, and tell no sender.
  void Lose(int host, int percent) const;
  void Cut(int host) const;
  void Cut(int host, int other) const;
  void Mend() const;

  // What runs on the host or on all of them, however it was started, less the daemons.
  std::vector<Member> Members(int host) const;
  std::vector<Member> Members() const;
  // The one with this DMLC_ROLE and DMLC_TASK_ID.
  Member Find(const std::string& role, int rank = 0) const;

 private:
  Words Script(const std::string& arguments) const;

  int hosts_;
  pid_t id_ = 0;
  Fd lifeline_;
};

// Skips its tests where no cluster can be made.
class ClusterTest : public InScratchFolder {
 protected:
  void SetUp() override;
};

}  // namespace shoal::test
