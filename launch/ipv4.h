#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include "launch/posix.h"

namespace shoal::launch {

inline sockaddr_in OwnAddress(const Fd& socket) {
  sockaddr_in place{};
  socklen_t size = sizeof place;
  Checked(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&place), &size),
          "read a socket's address");
  return place;
}

}  // namespace shoal::launch
