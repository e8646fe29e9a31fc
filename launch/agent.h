#pragma once

#include <cstdint>
#include <string>

namespace shoal::launch {

// The flags of `shoal agent`, by their names.
struct AgentOptions {
  std::string host;           // The launcher's name for this host.
  std::string folder;         // Where tasks run.
  int64_t timeout_ms = 6000;  // The silence after which the launcher is taken to be gone.
  bool find_gpus = false;
};

// One host's part of a job. It runs the tasks that the launcher orders on stdin, reports on stdout,
// and ends them all when the launcher says so, hangs up or falls silent. Returns the exit status.
// The caller must have no other thread.
int RunAgent(const AgentOptions& options);

}  // namespace shoal::launch
