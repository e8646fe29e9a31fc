#include "engine/lane_thread.h"

#include "engine/cpu_threads.h"

namespace shoal {

LaneThread::LaneThread(int cpu_threads) : thread_([this, cpu_threads] { Serve(cpu_threads); }) {}

LaneThread::~LaneThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void LaneThread::Add(int priority, uint64_t sequence, std::function<void()> job) {
  // Notifies under the lock: once the job has run, the engine may destroy this lane.
  const std::lock_guard lock(mutex_);
  jobs_.emplace(std::pair(-int64_t{priority}, sequence), std::move(job));
  wake_.notify_one();
}

void LaneThread::Serve(int cpu_threads) {
  const ScopedCpuThreads threads(cpu_threads);
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const auto job = jobs_.extract(jobs_.begin());
    lock.unlock();
    job.mapped()();
  }
}

}  // namespace shoal
