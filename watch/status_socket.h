#pragma once

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "net/fd.h"
#include "watch/job_status.h"

// Worker 0 answers `shoal status` on a Unix socket in the abstract namespace, which leaves no file
// behind. Each side talks only to its own user, and root may ask anyone.
namespace shoal {

class StatusServer {
 public:
  // A worker that is `alone` has nobody to bring its vitals, so the server measures them.
  StatusServer(JobStatus job, bool alone);
  StatusServer(const StatusServer&) = delete;
  StatusServer& operator=(const StatusServer&) = delete;
  ~StatusServer();

 private:
  void Serve(const JobStatus& job, bool alone) const;

  Fd listener_;
  std::thread thread_;
};

struct StatusAddress {
  int pid = 0;
  std::string socket_name;
};

// The jobs whose worker 0 is on this host, by process id.
std::vector<StatusAddress> ListRunningJobs();

// JobStatus::ToJson of that job, or nothing if it has ended. Throws if it does not answer in time.
std::optional<std::string> AskForStatus(const StatusAddress& address);

}  // namespace shoal
