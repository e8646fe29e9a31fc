#include "net/datagram_socket.h"

#include <netinet/in.h>
#include <poll.h>

#include <cerrno>
#include <cstring>

#include <shoal/engine/error.h>

#include "net/address.h"

namespace shoal::protocol {

DatagramSocket::DatagramSocket()
    : fd_(Checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                  "open a UDP socket")) {}

bool DatagramSocket::Bind(const Endpoint& endpoint) const {
  const sockaddr_in address = SocketAddressOf(endpoint);
  if (bind(fd_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0)
    return true;
  if (errno != EADDRINUSE) Fail("cannot listen on UDP ", endpoint, ": ", std::strerror(errno));
  return false;
}

void DatagramSocket::Send(const Datagram& datagram) const {
  const sockaddr_in address = SocketAddressOf(datagram.peer);
  sendto(fd_.get(), datagram.bytes.data(), datagram.bytes.size(), 0,
         reinterpret_cast<const sockaddr*>(&address), sizeof(address));
}

std::optional<DatagramSocket::Datagram> DatagramSocket::Receive(
    std::chrono::milliseconds timeout) const {
  pollfd readable = {.fd = fd_.get(), .events = POLLIN};
  if (poll(&readable, 1, static_cast<int>(timeout.count())) <= 0) return std::nullopt;
  std::string bytes(2048, '\0');
  sockaddr_in address{};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t address_size = sizeof(address);
  const ssize_t size = recvfrom(fd_.get(), bytes.data(), bytes.size(), 0, generic, &address_size);
  if (size < 0) return std::nullopt;
  bytes.resize(size);
  return Datagram{{AddressOf(generic), ntohs(address.sin_port)}, bytes};
}

}  // namespace shoal::protocol
