#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "net/messages.h"

namespace shoal::protocol {

// Since the core was made.
using Time = std::chrono::milliseconds;

enum class Link {
  kControl,  // With the scheduler. It has its own socket, so as never to queue behind tensors.
  kData,     // Between a worker and a server.
  // A worker's connection to a neighbour that relays its pushes, and the other end of that.
  kToRelay,
  kFromNeighbour,
  // A worker's connection for the parcels that it sends to another, and the other end of that.
  kToWorker,
  kFromWorker,
};

// The other end of a connection. On the side that connects, `id` is its rank, or 0 for the
// scheduler; on the side that listens, it is the number that the other process chose.
struct Peer {
  Link link = Link::kControl;
  uint64_t id = 0;

  friend auto operator<=>(const Peer&, const Peer&) = default;
};

constexpr Peer kSchedulerPeer = {Link::kControl, 0};

// A message with its destination, or its source.
struct Mail {
  Peer peer;
  Message message;
};

struct Effects {
  std::vector<Mail> sends;
  std::vector<std::string> rejections;  // Why messages were ignored, for the log.
};

struct Ending {
  std::string cause;  // Empty if the job ended well.
  bool own = false;   // Whether this process is where it went wrong.
};

// One role's part in the protocol. It owns no socket, thread, clock or random source, never
// blocks, and is used from one thread. Messages may come late, twice or out of order.
class Core {
 public:
  explicit Core(JobConfig job) : job_(std::move(job)) {}
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  virtual ~Core() = default;

  virtual void OnMessage(Time now, Peer from, Message message) = 0;
  // Call it at the start, and then once every tick().
  virtual void OnTimer(Time now) = 0;
  // A message to a peer that had connected could not be sent.
  virtual void OnUnreachable(Time now, Peer peer) = 0;
  // This process cannot go on. The core tells the rest of the job before it ends.
  virtual void OnError(Time now, const std::string& reason) = 0;
  // Tells the job this process's, if it is the higher one, and returns the job's.
  virtual Termination ShareTermination(Termination own) = 0;
  // Gives the core this process's, for its next heartbeat. Worker 0 returns those of all processes
  // that it has heard of since the last call.
  virtual std::vector<Vitals> ShareVitals(const Vitals& own) = 0;

  // What the inputs since the last call ask for. The caller performs the sends in order.
  virtual Effects TakeEffects() { return std::exchange(effects_, {}); }

  // Once set, the caller performs the last effects and stops.
  const std::optional<Ending>& ending() const { return ending_; }
  const JobConfig& job() const { return job_; }
  Time tick() const;

 protected:
  void Send(Peer to, Message message) { effects_.sends.push_back({to, std::move(message)}); }
  void Reject(std::string reason) { effects_.rejections.push_back(std::move(reason)); }
  void End(Ending ending) { ending_ = std::move(ending); }

 private:
  JobConfig job_;
  Effects effects_;
  std::optional<Ending> ending_;
};

// When a peer last showed that its loop is running.
struct Pulse {
  Time heard{};
  int64_t progress = 0;

  void Record(Time now, const Heartbeat& beat);
};

// "6 s", "0.5 s".
std::string FormatSeconds(Time time);
// "worker 1", "workers 0, 2 and 3", or the first few and how many more.
std::string NameRanks(Role role, const std::vector<int>& ranks);
// The cause to give when `who` has sent no heartbeat for `timeout`.
std::string DescribeSilence(const std::string& who, Time timeout);
std::string DescribeClosedConnection(const std::string& who);
// A worker's complaint about an allreduce, and then the workers that have made none.
std::string DescribeStall(const std::string& complaint, const std::vector<int>& late);

}  // namespace shoal::protocol
