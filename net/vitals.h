#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "net/messages.h"

namespace shoal::protocol {

// How often a process tells worker 0 its vitals, at the least.
constexpr std::chrono::milliseconds kVitalsInterval(500);

// Those of this process now.
Vitals MeasureVitals(Role role, int rank, Ledger& ledger);

// The last few seconds of each process of a job, as worker 0 knows them. Thread-safe.
class VitalsBoard {
 public:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    Vitals earlier;  // The same as `latest` at first.
    Vitals latest;
    double silent_seconds = 0;
  };

  static VitalsBoard& OfProcess();

  void Post(const Vitals& vitals, Clock::time_point now = Clock::now());
  // Workers by rank, then servers, then the scheduler.
  std::vector<Entry> Read(Clock::time_point now = Clock::now()) const;
  void Clear();

 private:
  struct History {
    std::deque<Vitals> vitals;
    Clock::time_point heard;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<Role, int>, History> processes_;
};

}  // namespace shoal::protocol
