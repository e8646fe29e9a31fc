#include "watch/watch_options.h"

#include <arpa/inet.h>

#include <shoal/engine/error.h>

#include "net/variables.h"

namespace shoal {

WatchOptions WatchOptions::WithEnvironment() const {
  WatchOptions all = *this;
  if (profile.empty()) all.profile = ReadVariable("SHOAL_PROFILE").value_or("");
  if (!metrics_port) all.metrics_port = ReadInteger("SHOAL_METRICS_PORT", 0, 65535);
  if (metrics_host.empty()) all.metrics_host = ReadVariable("SHOAL_METRICS_HOST").value_or("");
  return all;
}

std::optional<std::string> WatchOptions::FindFault() const {
  if (metrics_host.empty()) return std::nullopt;
  if (!metrics_port) return "--metrics-host needs --metrics-port";
  if (in_addr address{}; inet_pton(AF_INET, metrics_host.c_str(), &address) == 1)
    return std::nullopt;
  return StrCat("--metrics-host is '", metrics_host,
                "'; expected an IPv4 address, such as 0.0.0.0 for all interfaces");
}

}  // namespace shoal
