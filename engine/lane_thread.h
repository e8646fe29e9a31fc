#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace shoal {

// One thread that runs jobs by priority, then by sequence number. Thread-safe. The destructor
// runs what is left.
class LaneThread {
 public:
  explicit LaneThread(int cpu_threads);
  LaneThread(const LaneThread&) = delete;
  LaneThread& operator=(const LaneThread&) = delete;
  ~LaneThread();

  void Add(int priority, uint64_t sequence, std::function<void()> job);

 private:
  void Serve(int cpu_threads);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::pair<int64_t, uint64_t>, std::function<void()>> jobs_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace shoal
