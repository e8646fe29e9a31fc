#pragma once

#include <chrono>
#include <string>
#include <thread>

#include "net/datagram_socket.h"
#include "net/job.h"

namespace shoal {

// Rank 0's desk, at which the same user's other tasks fetch the job's key and the scheduler's
// address. A request and its answer are each one datagram, signed by MUNGE.
class KeyDesk {
 public:
  // The desk is at the first free one of this many ports in a row.
  static constexpr int kPorts = 4;

  // Serves `job`'s key and root from a thread of its own, until its start timeout.
  KeyDesk(const protocol::Endpoint& first, const JobConfig& job);

  // Blocks until `job` has its key and root, or its start timeout has passed.
  static void Visit(const protocol::Endpoint& first, JobConfig& job);

 private:
  void Serve(const JobConfig& job, const std::stop_token& stop) const;

  protocol::DatagramSocket socket_;
  std::jthread thread_;
};

}  // namespace shoal
