#include "watch/clock_map.h"

#include <algorithm>
#include <cmath>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

using Meetings = std::span<const Profile::Meeting>;

// Processes of one host share a clock, and no estimate is better than that.
double FindOffset(Meetings own, Meetings reference) {
  double least = -INFINITY;
  double most = INFINITY;
  for (size_t i = 0; i < own.size(); ++i) {
    least = std::max(least, own[i].enter_us - reference[i].leave_us);
    most = std::min(most, own[i].leave_us - reference[i].enter_us);
  }
  return least <= 0 && 0 <= most ? 0 : (least + most) / 2;
}

}  // namespace

ClockMap::ClockMap(Meetings own, Meetings reference) {
  Require(own.size() == reference.size() && own.size() >= 2, "a process has compared clocks ",
          own.size(), " times, and worker 0 ", reference.size(), " times");
  const size_t half = own.size() / 2;
  start_us_ = own.front().enter_us;
  offset_us_ = FindOffset(own.first(half), reference.first(half));
  const double last_offset_us = FindOffset(own.subspan(half), reference.subspan(half));
  drift_ = (last_offset_us - offset_us_) / std::max(1.0, own.back().leave_us - start_us_);
}

}  // namespace shoal
