#pragma once

#include <optional>
#include <string>

namespace shoal {

// How this process was started, as far as its variables tell.
struct Origin {
  static Origin FromEnvironment();

  // Whether mpirun or srun started the workers, and nothing else.
  bool has_only_workers() const { return !starter.empty() && !num_servers; }
  bool on_one_host() const { return workers_on_host == num_workers; }

  std::string starter;  // Such as "mpirun". Empty for a process on its own.
  int num_workers = 1;
  // Set if the scheduler and the servers are processes that something else has started.
  std::optional<int> num_servers;
  bool has_mpi = false;  // Whether MPI_Init would find the other workers.
  // These two are known only if has_only_workers().
  int rank = 0;
  int workers_on_host = 0;
};

// CpuThreads(), or under mpirun and srun, unless OMP_NUM_THREADS is set, this rank's share of its
// host's cores.
int CpuThreadsOfRank();

// Tags the log with the rank. Rank 0 also warns, once, if it is bound to one core.
void IntroduceRank(const Origin& origin);

}  // namespace shoal
