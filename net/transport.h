#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "net/codec.h"
#include "net/core.h"
#include "net/fd.h"
#include "net/memory_links.h"
#include "net/network.h"

namespace shoal::protocol {

// The sockets of one process. It stamps what it sends, and logs and drops what is malformed or
// belongs to another job or generation. Only Wake may be called from a second thread.
class Transport {
 public:
  // A scheduler listens at the job's root, and the others connect to it; they also listen for
  // workers. Throws if a port is busy, or as Network does.
  explicit Transport(const JobConfig& job);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  // Where a member listens for workers.
  Endpoint data_endpoint() const;
  // Opens a worker's connection to a server, a relay or another worker.
  void Connect(Peer peer, const Endpoint& endpoint);

  // Never blocks. False if the peer had connected to us and has gone.
  bool Send(Mail mail);
  // Blocks until a message, Wake or `timeout`. Gives at most one message from each socket, so
  // that none starves another. Throws if the scheduler does not admit this process.
  std::vector<Mail> Receive(Time timeout);
  void Wake() const;

  // Logs the first few rejections, and then ever fewer.
  void LogRejection(const std::string& reason);

 private:
  Socket& SocketFor(Peer peer);
  bool SendAs(const Stamp& stamp, const Mail& mail);
  std::optional<Mail> ReceiveFrom(Peer peer);
  std::optional<Mail> Accept(Peer peer, Message message);
  void TurnAway(Peer peer, const Envelope& envelope);

  Stamp stamp_;
  Payload routing_id_;
  Socket::Options data_options_;
  Network network_;
  Peer listener_;                   // Stands for all who connect to this process.
  std::map<Peer, Socket> sockets_;  // The control socket comes first.
  MemoryLinks memory_;
  Fd wake_fd_;
  RejectionLog rejections_{"message"};
};

}  // namespace shoal::protocol
