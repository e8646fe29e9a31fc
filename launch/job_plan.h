#pragma once

#include <set>
#include <string>
#include <vector>

#include "launch/hostfile.h"
#include "launch/launch.h"
#include "launch/task.h"
#include "launch/this_host.h"

namespace shoal::launch {

// A host, as far as the tasks on it depend on it.
struct Site {
  std::string name;  // Empty under the local launcher.
  HostFacts facts;
  int num_workers = 0;  // On its machine, whose cores they share.
};

// Turns the flags of `shoal launch` into tasks.
class JobPlan {
 public:
  // Throws UsageError.
  explicit JobPlan(const LaunchOptions& options);

  int num_workers() const { return num_workers_; }
  int num_servers() const { return num_servers_; }

  int restarts() const { return restarts_; }
  void Restart() { ++restarts_; }
  size_t count_lost_hosts() const { return lost_hosts_.size(); }
  void Avoid(const Words& hosts) { lost_hosts_.insert(hosts.begin(), hosts.end()); }

  // Leaves out the lost hosts, and the workers for which no slot is left. Throws UsageError if a
  // host would get too many processes.
  Placement Place(const std::vector<Host>& lines) const;

  // The scheduler, the servers and then the workers, or else one mpirun. `sites` go with the
  // placement's hosts.
  std::vector<Task> MakeTasks(const Placement& placement, const std::vector<Site>& sites,
                              const std::string& root_address, int root_port) const;

 private:
  Variables DescribeJob(const Placement& placement) const;
  Variables DescribeWorker(const Site& site) const;
  Task MakeMpirun(const Placement& placement, const Site& site) const;

  std::string job_id_;
  int restarts_ = 0;
  std::set<std::string> lost_hosts_;
  bool mpi_ranks_;
  int num_workers_;
  int num_servers_;
  Words command_;
  Variables settings_;  // Those of the launcher's that every host should have.
  Variables for_all_;
  Variables for_workers_;
  Variables for_servers_;
};

}  // namespace shoal::launch
