#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/host_options.h"
#include "watch/watch_options.h"

namespace shoal::launch {

// The flags of `shoal launch`, by their names.
struct LaunchOptions {
  int num_workers = 1;
  std::optional<int> num_servers;  // By default as many as there are workers.
  int max_restarts = 0;
  bool mpi_ranks = false;
  HostOptions hosts;
  WatchOptions watch;  // For the workers' variables.
  std::string sync_dst_dir;
  std::vector<std::string> env;
  std::vector<std::string> env_worker;
  std::vector<std::string> env_server;
  std::vector<std::string> command;
};

// Runs a job to its end, and returns the exit status. The cause of a failure is printed once the
// job has started, and thrown before that. The caller must have no other thread.
int Launch(const LaunchOptions& options);

}  // namespace shoal::launch
