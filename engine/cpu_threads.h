#pragma once

namespace shoal {

// Sets how many threads the calling thread's kernels use, until the end of the scope. oneDNN
// fixes its split of the work when a primitive is made, so making and running need the same count.
class ScopedCpuThreads {
 public:
  explicit ScopedCpuThreads(int threads);
  ScopedCpuThreads(const ScopedCpuThreads&) = delete;
  ScopedCpuThreads& operator=(const ScopedCpuThreads&) = delete;
  ~ScopedCpuThreads();

 private:
  int previous_;
};

// The calling thread's count: at first OMP_NUM_THREADS, or else the cores that it may run on.
int CpuThreads();

}  // namespace shoal
