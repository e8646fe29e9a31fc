#include "engine/cpu_threads.h"

#include <omp.h>

namespace shoal {

ScopedCpuThreads::ScopedCpuThreads(int threads) : previous_(CpuThreads()) {
  omp_set_num_threads(threads);
}

ScopedCpuThreads::~ScopedCpuThreads() { omp_set_num_threads(previous_); }

int CpuThreads() { return omp_get_max_threads(); }

}  // namespace shoal
