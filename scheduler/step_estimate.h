#pragma once

#include <span>
#include <vector>

#include "scheduler/placement.h"

namespace shoal::protocol {

// The time and memory of a step under one placement after another. It allocates only when made.
class StepEstimate {
 public:
  // `of` must outlive it.
  explicit StepEstimate(const PlacementCase& of);

  // `devices` is by group.
  void Update(std::span<const int> devices);

  double seconds() const { return seconds_; }
  // By how much the devices are overfull, together.
  double missing_bytes() const { return missing_bytes_; }
  double DeviceBytes(int device) const {
    return loads_[device].bytes + loads_[device].scratch_bytes;
  }
  double PartBytes(int part) const { return parts_[part].bytes; }

 private:
  struct PartState {
    int device = 0;
    int depth = 0;
    double bytes = 0;
    double finish = 0;
  };

  struct Load {
    double busy = 0;
    double sending = 0;
    double receiving = 0;
    double free_from = 0;
    double trained_bytes = 0;
    double bytes = 0;
    double scratch_bytes = 0;
  };

  void CountMemory();
  double WalkOneMicroBatch();

  const PlacementCase& case_;
  std::vector<PartState> parts_;
  std::vector<Load> loads_;
  double seconds_ = 0;
  double missing_bytes_ = 0;
};

}  // namespace shoal::protocol
