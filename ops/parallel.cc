#include "ops/parallel.h"

#include <omp.h>

namespace shoal::parallel_internal {

void Split(int64_t count, bool use_threads, Range range, const void* body) {
  // All threads or one: libgomp ends and restarts threads when the size of a team changes.
  if (!use_threads || count < 2 || omp_get_max_threads() == 1) {
    range(body, 0, count);
    return;
  }
#pragma omp parallel
  {
    const int64_t thread = omp_get_thread_num();
    const int64_t threads = omp_get_num_threads();
    range(body, count * thread / threads, count * (thread + 1) / threads);
  }
}

}  // namespace shoal::parallel_internal
