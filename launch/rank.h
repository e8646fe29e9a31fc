#pragma once

#include "launch/task.h"

namespace shoal::launch {

struct RankOptions {
  Words command;
};

// Runs the command as this rank of mpirun, and returns the exit status. Its notices tell the
// launcher, which sees only mpirun, whether the worker failed, died or froze.
int RunRank(const RankOptions& options);

}  // namespace shoal::launch
