#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <shoal/engine/channel.h>

namespace shoal {

// The flags that place a model's groups, by their names.
struct SplitFlags {
  bool given() const { return !group2ctx.empty() || !plan.empty(); }

  std::string group2ctx;  // GROUP=PLACE,... with or without "auto" among them.
  std::string plan;       // A file from save_plan.
  std::string save_plan;
  std::optional<int> replicas;
  std::string memory_limit;  // For each device, such as "8G".
  bool dry_run = false;
};

// What those flags ask for. Ranks count within a replica.
struct PlaceWishes {
  // Reads --plan. Throws UsageError for a wrong flag.
  static PlaceWishes Of(const SplitFlags& flags);

  // These throw UsageError, naming what is valid. The second gives the numbers of workers that a
  // replica may have.
  void RequireGroups(const std::vector<std::string>& groups) const;
  std::vector<int> ListReplicaSizes(int num_workers) const;
  // The most CPU contexts that it names in one worker.
  int CountCpus() const;

  std::string source;  // The flag, for messages.
  std::map<std::string, Place> fixed;
  bool automatic = false;  // For the other groups.
  std::optional<int> replicas;
  std::optional<int> replica_size;
  std::optional<int64_t> memory_limit_bytes;
};

// Checks all that needs no file, and throws UsageError.
void CheckSplitFlags(const SplitFlags& flags);

}  // namespace shoal
