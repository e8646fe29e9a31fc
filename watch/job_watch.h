#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "net/messages.h"
#include "watch/watch_options.h"

namespace shoal {

class MetricsServer;
class StatusServer;

// A worker's part in showing its job: worker 0 serves the status and the metrics, and all record
// the profile. A process has one at a time.
class JobWatch {
 public:
  struct Worker {
    int rank = 0;
    int count = 1;
    // Blocks until all workers have made the call, and returns its numbers.
    std::function<std::vector<double>(protocol::Call)> call;
    // Whether it was started with other workers, each of which is a job of its own.
    bool is_apart = false;
  };

  // All workers call it together. Null if this process already has one.
  static std::unique_ptr<JobWatch> Start(const WatchOptions& options, Worker worker);

  JobWatch(const JobWatch&) = delete;
  JobWatch& operator=(const JobWatch&) = delete;
  ~JobWatch();

  // All workers call it together, with no exchange under way. Worker 0 writes the trace.
  void Finish();

 private:
  JobWatch(WatchOptions options, Worker worker);

  void Serve();
  void CompareClocks() const;

  WatchOptions options_;
  Worker worker_;
  std::unique_ptr<StatusServer> status_;
  std::unique_ptr<MetricsServer> metrics_;
};

}  // namespace shoal
