#pragma once

#include <vector>

#include "scheduler/placement.h"
#include "worker/survey.h"

namespace shoal {

// The planner's view of one size of replica, with the place of each of its devices.
struct ReplicaCase {
  // Takes the slowest and smallest of the replicas' devices and links. `size_index` is the size's
  // place in the surveys. Throws UsageError if a fixed place lacks its device.
  ReplicaCase(const SplitTask& task, const GroupedModel& model, const std::vector<Survey>& surveys,
              int size, size_t size_index);

  int replica_size;
  std::vector<Place> places;
  protocol::PlacementCase figures;
};

}  // namespace shoal
