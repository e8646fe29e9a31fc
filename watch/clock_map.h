#pragma once

#include <span>

#include "engine/profiler.h"

namespace shoal {

// Turns one process's times into worker 0's. Nobody leaves a meeting before all have entered it, so
// each meeting bounds the offset between two clocks from both sides. The first half of the meetings
// come at the start and the rest at the end, which gives the drift.
class ClockMap {
 public:
  ClockMap(std::span<const Profile::Meeting> own, std::span<const Profile::Meeting> reference);

  double ToReference(double own_us) const {
    return own_us - offset_us_ - drift_ * (own_us - start_us_);
  }

 private:
  double start_us_ = 0;
  double offset_us_ = 0;
  double drift_ = 0;
};

}  // namespace shoal
