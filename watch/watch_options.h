#pragma once

#include <optional>
#include <string>

namespace shoal {

// How a job shows what it is doing. Every worker must agree on whether there is a profile.
struct WatchOptions {
  // Fills in what is not set, from the variables below. Throws, naming one that is wrong.
  WatchOptions WithEnvironment() const;
  bool given() const { return !profile.empty() || metrics_port; }
  // Why the options cannot work together, or nothing.
  std::optional<std::string> FindFault() const;

  std::string profile;              // SHOAL_PROFILE: the trace's file.
  std::optional<int> metrics_port;  // SHOAL_METRICS_PORT
  std::string metrics_host;         // SHOAL_METRICS_HOST; loopback by default.
};

}  // namespace shoal
