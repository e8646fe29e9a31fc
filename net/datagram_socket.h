#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "net/fd.h"
#include "net/messages.h"

namespace shoal::protocol {

// UDP, for the few bytes that a process needs before it can make an authenticated connection.
class DatagramSocket {
 public:
  struct Datagram {
    Endpoint peer;
    std::string bytes;
  };

  DatagramSocket();

  // False if the port is busy.
  bool Bind(const Endpoint& endpoint) const;
  // Says nothing of a loss, or of a failure.
  void Send(const Datagram& datagram) const;
  // Cuts a datagram off after 2 KiB.
  std::optional<Datagram> Receive(std::chrono::milliseconds timeout) const;

 private:
  Fd fd_;
};

}  // namespace shoal::protocol
