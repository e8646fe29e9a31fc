#include "kvstore/origin.h"

#include <glog/logging.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "net/job.h"
#include "net/log.h"
#include "net/variables.h"

namespace shoal {
namespace {

std::optional<int> Count(const char* name) { return ReadInteger(name, 1, kMaxWorkers); }

int Rank(const char* name, int count) { return ReadInteger(name, 0, count - 1).value_or(0); }

// sbatch and salloc set most of Slurm's variables too, but not those of a step. With --pty, only
// one task has the terminal from which this program was run.
std::optional<Origin> FromSrun() {
  const int tasks = Count("SLURM_STEP_NUM_TASKS").value_or(1);
  if (tasks == 1 || ReadVariable("SLURM_PTY_PORT")) return std::nullopt;
  const std::string neighbours = ReadVariable("SLURM_GTIDS").value_or("");
  return Origin{.starter = "srun",
                .num_workers = tasks,
                .has_mpi = ReadVariable("PMIX_RANK").has_value(),
                .rank = Rank("SLURM_PROCID", tasks),
                .workers_on_host = 1 + static_cast<int>(std::ranges::count(neighbours, ','))};
}

int HostCpus() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

int AllowedCpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : HostCpus();
}

int CpusPerCore() {
  bool siblings = false;
  std::ifstream("/sys/devices/system/cpu/smt/active") >> siblings;
  return siblings ? 2 : 1;
}

// What all of this host's ranks have between them.
int CpusOfJob(const Origin& origin) {
  if (origin.starter == "srun") {
    const auto granted = ReadInteger("SLURM_CPUS_ON_NODE", 1, std::numeric_limits<int>::max());
    return std::min(HostCpus(), granted.value_or(HostCpus()));
  }
  return ReadVariable("OMPI_MCA_orte_bound_at_launch") ? HostCpus() : AllowedCpus();
}

}  // namespace

// In this order, because a launcher may use mpirun or srun, and mpirun may use srun.
Origin Origin::FromEnvironment() {
  if (JobConfig::RoleFromEnvironment()) {
    const JobConfig job = JobConfig::FromEnvironment();
    return {
        .starter = "a launcher", .num_workers = job.num_workers, .num_servers = job.num_servers};
  }
  if (const std::optional<int> ranks = Count("OMPI_COMM_WORLD_SIZE")) {
    return {.starter = "mpirun",
            .num_workers = *ranks,
            .has_mpi = true,
            .rank = Rank("OMPI_COMM_WORLD_RANK", *ranks),
            .workers_on_host = Count("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1)};
  }
  if (ReadVariable("SLURM_JOB_ID")) return FromSrun().value_or(Origin{});
  // Only MPI_Init can tell the size of such a job.
  if (!ReadVariable("PMIX_RANK")) return {};
  return {.starter = "a PMIx launcher", .has_mpi = true, .rank = Rank("PMIX_RANK", kMaxWorkers)};
}

int CpuThreadsOfRank() {
  const Origin origin = Origin::FromEnvironment();
  if (origin.workers_on_host == 0 || ReadVariable("OMP_NUM_THREADS")) return CpuThreads();
  return std::clamp(CpusOfJob(origin) / origin.workers_on_host, 1, CpuThreads());
}

void IntroduceRank(const Origin& origin) {
  SetLogTag(StrCat(Role::kWorker, " ", origin.rank));
  if (origin.rank != 0 || AllowedCpus() > CpusPerCore() || AllowedCpus() == HostCpus()) return;
  LOG_FIRST_N(WARNING, 1) << origin.starter
                          << " has bound this rank to one core; to use more, pass "
                          << (origin.starter == "srun" ? "--cpus-per-task N" : "--bind-to none");
}

}  // namespace shoal
