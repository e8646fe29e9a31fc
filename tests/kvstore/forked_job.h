#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <shoal/kvstore/kvstore.h>

#include "net/job.h"

namespace shoal::test {

// A job of real processes on a free loopback port, with no launcher. Each process is a fork of the
// test, and dies with it. Expectations that fail in a worker make its outcome "failed".
class ForkedJob {
 public:
  using Work = std::function<void(KVStore&, Engine&)>;

  ForkedJob(int num_workers, int num_servers);
  ForkedJob(const ForkedJob&) = delete;
  ForkedJob& operator=(const ForkedJob&) = delete;
  ~ForkedJob();

  // Returns the process's number. A worker closes its store if `work` returns.
  int Start(Role role, int rank = 0, const Work& work = {});
  // The scheduler, then the servers, then the workers.
  void StartAll(const Work& work);

  void Signal(int process, int signal) const;
  // Blocks until the process has stopped itself with SIGSTOP.
  void AwaitStop(int process) const;
  // Blocks. "ok", "failed", "killed", "Error: ..." or "PeerError: ...".
  std::string Outcome(int process);
  std::vector<std::string> Outcomes();

  // The variables of the processes that are started from now on.
  std::map<std::string, std::string> environment;
  EngineOptions engine_options = {.cpu_threads = 1};
  std::string store_type = "dist_sync";
  StoreOptions store_options;

 private:
  struct Child {
    pid_t pid;
    int outcome_fd;
  };

  std::string RunRole(Role role, int rank, const Work& work) const;

  int num_workers_;
  int num_servers_;
  int listen_fd_;
  std::vector<Child> children_;
};

}  // namespace shoal::test
