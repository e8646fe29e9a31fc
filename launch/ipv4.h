#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <string>

#include "launch/posix.h"

namespace shoal::launch {

inline std::string FormatIpv4(in_addr address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &address, text.data(), text.size());
}

inline sockaddr_in MakeSocketAddress(const std::string& address, int port) {
  sockaddr_in place{.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
  Require(inet_pton(AF_INET, address.c_str(), &place.sin_addr) == 1, "'", address,
          "' is not an IPv4 address");
  return place;
}

inline sockaddr_in OwnAddress(const Fd& socket) {
  sockaddr_in place{};
  socklen_t size = sizeof place;
  Checked(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&place), &size),
          "read a socket's address");
  return place;
}

}  // namespace shoal::launch
