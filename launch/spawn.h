#pragma once

#include <sys/types.h>

#include <csignal>

#include "launch/task.h"

namespace shoal::launch {

struct SpawnOptions {
  Variables variables;
  // These become its stdin, stdout and stderr.
  int input = -1;
  int output = -1;
  int error = -1;
  int kept_fd = -1;             // Stays open in it, under this number.
  int orphan_signal = SIGKILL;  // What it gets if this process dies.
};

// Starts a child in a process group of its own. Throws UsageError "cannot run 'NAME' PURPOSE: WHY".
// The child allocates before its exec, so the caller must have no other thread.
pid_t Spawn(const Words& command, const std::string& purpose, const SpawnOptions& options);

}  // namespace shoal::launch
