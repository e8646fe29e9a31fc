#include "kvstore/origin.h"

#include <sched.h>

#include <map>

#include "engine/cpu_threads.h"
#include "kvstore/meeting.h"
#include "support/expect.h"

namespace shoal {
namespace {

using Variables = std::map<std::string, std::string>;

class Origins : public testing::Test {
 public:
  ~Origins() override {
    for (const auto& [name, value] : before_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

 protected:
  // They add to those of the calls before.
  Origin With(const Variables& variables) {
    for (const auto& [name, value] : variables) {
      const char* old = std::getenv(name.c_str());
      before_.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
      setenv(name.c_str(), value.c_str(), 1);
    }
    return Origin::FromEnvironment();
  }

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

TEST_F(Origins, TheInnermostStarterCounts) {
  // What sbatch sets.
  EXPECT_EQ(With({{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}).starter,
            "");
  EXPECT_EQ(With({{"SLURM_STEP_NUM_TASKS", "1"}, {"PMIX_RANK", "0"}}).starter, "");

  const Origin task = With({{"SLURM_STEP_NUM_TASKS", "4"},
                            {"SLURM_PROCID", "3"},
                            {"SLURM_GTIDS", "1,3"},
                            {"PMIX_RANK", ""}});
  EXPECT_TRUE(task.has_only_workers() && !task.has_mpi && !task.on_one_host());
  EXPECT_EQ(std::tie(task.num_workers, task.rank, task.workers_on_host), std::tuple(4, 3, 2));
  EXPECT_TRUE(With({{"PMIX_RANK", "3"}}).has_mpi);
  EXPECT_EQ(With({{"SLURM_PTY_PORT", "1234"}}).starter, "");

  EXPECT_EQ(With({{"OMPI_COMM_WORLD_SIZE", "9"}}).num_workers, 9);
  const Origin launched = With({{"DMLC_ROLE", "worker"},
                                {"DMLC_NUM_WORKER", "2"},
                                {"DMLC_NUM_SERVER", "0"},
                                {"DMLC_PS_ROOT_URI", "127.0.0.1"},
                                {"DMLC_PS_ROOT_PORT", "9091"}});
  EXPECT_FALSE(launched.has_only_workers() || launched.has_mpi);
  EXPECT_EQ(launched.num_workers, 2);
}

TEST_F(Origins, UnboundRanksDivideTheirHostsCores) {
  cpu_set_t cpus;
  ASSERT_EQ(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
  const int cores = CPU_COUNT(&cpus);
  const ScopedCpuThreads all(cores);
  for (const int ranks : {1, 2, cores + 1}) {
    With({{"OMP_NUM_THREADS", ""},
          {"OMPI_COMM_WORLD_SIZE", "4000"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", StrCat(ranks)}});
    EXPECT_EQ(CpuThreadsOfRank(), std::max(1, cores / ranks));
  }
  With({{"OMP_NUM_THREADS", StrCat(cores)}});
  EXPECT_EQ(CpuThreadsOfRank(), cores);
}

TEST(SlurmHostList, GivesItsFirstName) {
  const Variables first = {{"a", "a"},
                           {"a,b[1-2]", "a"},
                           {"gpu[07-09,12],cpu1", "gpu07"},
                           {"n-[3,5-6]", "n-3"},
                           {"r[1-2]n[04]-ib", "r1n04-ib"}};
  for (const auto& [list, name] : first) EXPECT_EQ(FirstHost(list), name);
  EXPECT_THAT([] { FirstHost("a[1-"); }, test::FailsWith("SLURM_STEP_NODELIST"));
}

}  // namespace
}  // namespace shoal
