#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "kvstore/client_core.h"
#include "net/core.h"

namespace shoal::protocol {

using Bytes = std::vector<std::byte>;
// The next `count` steps are requests for different keys, which start at once.
struct Together {
  size_t count;
};
// It starts when the last such step has ended. Its result is all the replies.
using RowRequests = std::vector<RowRequest>;
// What one worker does. Between two calls, the requests of different keys start in any order.
using Script = std::vector<std::variant<Call, Request, Together, RowRequests>>;

inline Payload Floats(int64_t count) { return Payload::CopyOf(Bytes(count * sizeof(float))); }
inline Call InitOf(std::vector<KeySpec> keys) {
  return {.kind = CallKind::kInit, .keys = std::move(keys)};
}

// Runs the real cores and codec over a network that delays, repeats and reorders messages. The
// seed decides everything.
class Simulator {
 public:
  enum class Fault { kKill, kFreeze, kError };

  struct Process {
    std::string name;
    std::unique_ptr<Core> core;
    std::optional<Time> ended_at;
    std::optional<Fault> stopped;  // Killed or frozen.
    std::vector<std::string> rejections;
    // What has been sent to it, without repeats.
    int64_t data_bytes = 0;
    int64_t control_messages = 0;  // Apart from heartbeats and joins, which come with time.
  };

  // What the worker got from each step of its script: pulled bytes, or a call's sums.
  using Results = std::map<size_t, Bytes>;

  // `job` gives the sizes and timeouts. There is one script for each worker. All are on one host,
  // unless `hosts` gives a number for each worker; the servers then have a host of their own.
  Simulator(uint64_t seed, const JobConfig& job, const Tuning& tuning, std::vector<Script> scripts,
            const std::vector<int>& hosts = {});

  // Processes are numbered: the scheduler, the servers, the workers.
  void Inject(Time when, size_t process, Fault fault);
  // Until every running process has ended. False if that takes longer than `limit`.
  bool Run(Time limit = std::chrono::hours(1));

  const std::vector<Process>& processes() const { return processes_; }
  const Results& results(int rank) const { return workers_[rank].results; }
  Time now() const { return now_; }

 private:
  struct Worker {
    Script script;
    size_t next_step = 0;
    std::optional<size_t> call_step;                     // Or that of requests about rows.
    std::map<int64_t, std::deque<size_t>> steps_by_key;  // The first of each is under way.
    // By the step of a request, that of its Together; and by that, how many requests are ready.
    std::map<size_t, size_t> groups;
    std::map<size_t, size_t> ready;
    Results results;
  };

  void After(Time delay, size_t process, std::function<void()> event);
  Time RandomDelay();
  void Tick(size_t process);
  void Settle(size_t process);
  // The receiver, and what it calls the sender.
  std::pair<size_t, Peer> Route(size_t sender, Peer to) const;
  void Transmit(size_t sender, const Mail& mail);

  void Advance(size_t process);
  void Collect(size_t process);
  void StartRequestSoon(size_t process, size_t step);
  Worker& WorkerOf(size_t process) { return workers_[process - first_worker_]; }
  ClientCore& ClientOf(size_t process) {
    return static_cast<ClientCore&>(*processes_[process].core);
  }

  std::mt19937_64 random_;
  Time longest_delay_;
  size_t first_worker_;
  Time now_{};
  std::multimap<Time, std::pair<size_t, std::function<void()>>> events_;
  std::vector<Process> processes_;
  std::vector<Worker> workers_;
  size_t running_ = 0;
};

}  // namespace shoal::protocol
