#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "net/job.h"
#include "net/messages.h"

namespace shoal {

// The workers of a job without servers: who they are, what they agree on, and how they fail.
class Peers {
 public:
  // Without Close, the rest of the job takes this worker to have failed.
  virtual ~Peers() = default;

  int rank() const { return rank_; }
  int count() const { return count_; }
  const JobConfig& job() const { return job_; }

  // These three are for one thread, and block. Call throws unless every worker makes the same one,
  // and returns the sums of its numbers.
  virtual std::vector<double> Call(protocol::Call call) = 0;
  virtual void Close() = 0;
  virtual void Abort(const std::string& reason) = 0;

  // These two are for a thread that waits for the others in a collective.
  virtual void ThrowIfFailed() = 0;
  // Finds out which workers are not waiting too, and throws an error that names them.
  [[noreturn]] virtual void FailStalled(const std::string& complaint) = 0;

  // Polls until `ended` returns true, the job fails, or the stall timeout has passed.
  template <class Ended>
  void Await(const std::string& what, const Ended& ended) {
    const Clock::time_point start = Clock::now();
    for (ShareVitals(); !ended(); ShareVitals()) Pause(what, start);
  }

 protected:
  using Clock = std::chrono::steady_clock;

  explicit Peers(JobConfig job) : job_(std::move(job)) {}
  void SetPlace(int rank, int count);

 private:
  // For peers that have no thread of their own to do it.
  virtual void ShareVitals() {}
  void Pause(const std::string& what, Clock::time_point start);

  JobConfig job_;
  int rank_ = 0;
  int count_ = 1;
};

// These block until all have joined, by whichever way suits the collective and this process's
// origin, which may be a job of one.
std::shared_ptr<Peers> JoinForMpi();
std::shared_ptr<Peers> JoinForNccl();

// Left to itself, NCCL listens on any interface but loopback.
void KeepNcclOn(const std::string& interface);

}  // namespace shoal
