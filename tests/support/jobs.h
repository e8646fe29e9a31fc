#pragma once

#include <algorithm>
#include <cmath>

#include <shoal/data/params.h>

#include "support/process.h"

// Runs training jobs, and compares what they save.

namespace shoal::test {

inline Words Job(int workers, int servers, const std::string& arguments) {
  return Shoal(StrCat("launch -n ", workers, " -s ", servers, " --")) + Shoal(arguments);
}

inline std::string Succeed(const Words& command) {
  const Outcome outcome = RunToEnd(command);
  Require(outcome.status == 0, "exit status ", outcome.status, " after:\n", outcome.output);
  return outcome.output;
}

// Infinite where either has a NaN.
inline float LargestDifference(const std::string& first_file, const std::string& second_file) {
  const std::vector<NamedArray> first = LoadParams(first_file);
  const std::vector<NamedArray> second = LoadParams(second_file);
  EXPECT_FALSE(first.empty());
  EXPECT_EQ(first.size(), second.size());
  float largest = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    EXPECT_EQ(first[i].name, second.at(i).name);
    if (first[i].array.dtype() == DType::kInt32) {  // A vocabulary.
      EXPECT_EQ(first[i].array.ToVector<int32_t>(), second.at(i).array.ToVector<int32_t>());
      continue;
    }
    const std::vector<float> a = first[i].array.ToVector();
    const std::vector<float> b = second.at(i).array.ToVector();
    for (size_t j = 0; j < a.size(); ++j) {
      const float difference = std::abs(a[j] - b.at(j));
      largest = std::max(largest, std::isnan(difference) ? INFINITY : difference);
    }
  }
  return largest;
}

// This program, to run the one test that is named DISABLED_`name` so that nothing else does.
inline Words ThisTest(const std::string& name) {
  return {std::filesystem::read_symlink("/proc/self/exe"), "--gtest_also_run_disabled_tests",
          "--gtest_color=no", "--gtest_filter=DISABLED_" + name};
}

// Goes before a worker's command. NCCL refuses two ranks on one GPU of one host.
inline Words AsIfOnItsOwnHost() {
  return {"sh", "-c", R"(NCCL_HOSTID=host$DMLC_TASK_ID$OMPI_COMM_WORLD_RANK exec "$@")", "sh"};
}

inline bool HasMpirun() { return RunToEnd({"sh", "-c", "command -v mpirun"}).status == 0; }

// Keeps Open MPI to shared memory and loopback, and lets it run as root on few cores.
inline Words Mpirun(int ranks) {
  return Split(
      StrCat("mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader "
             "--mca oob_tcp_if_include lo --mca pml ob1 -x OMP_NUM_THREADS=1 -n ",
             ranks));
}

}  // namespace shoal::test
