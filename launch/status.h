#pragma once

#include <iosfwd>
#include <optional>

namespace shoal::launch {

// The flags of `shoal status`, by their names.
struct StatusOptions {
  std::optional<int> pid;  // Of one job's worker 0.
  bool once = false;
  bool json = false;
};

// Shows the jobs whose worker 0 is on this host. If stdout is a terminal, it does so again and
// again until they have ended. Throws if there is none.
void ShowStatus(const StatusOptions& options, std::ostream& out);

}  // namespace shoal::launch
