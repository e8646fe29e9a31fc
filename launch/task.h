#pragma once

#include <map>
#include <string>
#include <vector>

#include <shoal/engine/error.h>

#include "net/job.h"

namespace shoal::launch {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// One process of a job, before it is started.
struct Task {
  // "the scheduler", "worker 1", "worker 1 on node7".
  std::string name() const {
    if (runs_ranks) return "mpirun";
    return StrCat(role == Role::kScheduler ? "the scheduler" : StrCat(role, " ", rank),
                  host.empty() ? "" : " on ", host);
  }
  // It gets the launcher's stdin, and a terminal if the launcher has one.
  bool leads() const { return role == Role::kWorker && rank == 0; }

  Role role = Role::kWorker;
  int rank = 0;
  std::string host;  // Empty under the local launcher.
  Words command;
  Variables variables;      // On top of the environment of the process that starts it.
  bool runs_ranks = false;  // It is an mpirun, and stands for all workers.
};

}  // namespace shoal::launch
