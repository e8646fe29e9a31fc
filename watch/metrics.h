#pragma once

#include <memory>
#include <string>

#include "watch/job_status.h"

namespace shoal {

// Serves /metrics for Prometheus, from a thread of its own, until it is destroyed.
class MetricsServer {
 public:
  // `host` is an IPv4 address, and port 0 takes a free one. Throws if it cannot listen.
  MetricsServer(const JobStatus& job, const std::string& host, int port);
  ~MetricsServer();

  int port() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shoal
