#include "data/parallel_for.h"

#include <atomic>
#include <exception>
#include <mutex>

namespace shoal {
namespace {

// Enough to even out calls of different cost, and few enough that cheap calls do not contend.
constexpr int64_t kChunksPerThread = 128;

}  // namespace

void ForEachInParallel(int64_t count, int threads, const std::function<void(int64_t)>& body) {
  std::mutex mutex;
  std::atomic<int64_t> first_failed = count;
  std::exception_ptr failure;
  const int64_t chunk = 1 + count / (kChunksPerThread * threads);
#pragma omp parallel for schedule(dynamic, chunk) num_threads(threads)
  for (int64_t i = 0; i < count; ++i) {
    try {
      if (i < first_failed) body(i);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (i > first_failed) continue;
      first_failed = i;
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shoal
