#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <shoal/engine/channel.h>

namespace shoal {

// Where a model's groups are. Each run of `replica_size` ranks holds one copy of it, and the
// places' ranks count within such a run.
struct Layout {
  // With the job's ranks, for the replica that worker `rank` is in.
  std::map<std::string, Place> PlacesAround(int rank) const;

  int replica_size = 1;
  std::map<std::string, Place> places;
};

// A layout, and what is expected of a replica in one step.
struct SplitPlan {
  struct Group {
    std::string name;
    int64_t bytes = 0;
    int64_t scratch_bytes = 0;  // Which the groups of a device share.
    double seconds = 0;
  };

  struct Device {
    int64_t bytes = 0;
    int64_t free_bytes = 0;
    int64_t summed_bytes = 0;  // What it sends to other replicas.
  };

  // One line after another, for a log.
  std::vector<std::string> Describe() const;
  void Save(const std::filesystem::path& path) const;

  Layout layout;
  int replicas = 1;
  int micro_batches = 1;
  double step_seconds = 0;
  std::vector<Group> groups;  // Front first.
  std::map<Place, Device> devices;
  std::map<std::pair<Place, Place>, int64_t> link_bytes;
};

// From a saved plan. Errors name the file.
Layout LoadLayout(const std::filesystem::path& path);

}  // namespace shoal
