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

  double samples_per_second() const {
    return samples_ == 0 ? 0 : static_cast<double>(samples_) / time_.total();
  }
  const TimeSpent& time() const { return time_; }

 private:
  TimeSpent start_;
  TimeSpent time_;
  int64_t samples_ = 0;
};

}  // namespace shoal
