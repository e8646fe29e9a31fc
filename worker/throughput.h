#pragma once

#include <cstdint>

#include "engine/ledger.h"

namespace shoal {

// Samples a second over several stretches of time, and where that time went, leaving out the pauses
// between them.
class Throughput {
 public:
  void Start() { start_ = Ledger::OfProcess().Read().time; }
  void Stop(int64_t samples) {
    time_ += Ledger::OfProcess().Read().time - start_;
    samples_ += samples;
  }

  // Between Start and Stop. What a snapshot waits for is no sign of a slow network or worker.
  template <class Take>
  void TimeSnapshot(const Take& take) {
    const TimeSpent before = Ledger::OfProcess().Read().time;
    take();
    const TimeSpent spent = Ledger::OfProcess().Read().time - before;
    start_ += spent;
    time_[Activity::kOther] += spent.total();
    snapshot_seconds_ += spent.total();
  }

  double snapshot_seconds() const { return snapshot_seconds_; }
  double samples_per_second() const {
    return samples_ == 0 ? 0 : static_cast<double>(samples_) / time_.total();
  }
  const TimeSpent& time() const { return time_; }

 private:
  TimeSpent start_;
  TimeSpent time_;
  int64_t samples_ = 0;
  double snapshot_seconds_ = 0;
};

}  // namespace shoal
