#pragma once

#include <functional>
#include <string>
#include <thread>

#include "net/fd.h"
#include "net/socket.h"

namespace shoal::protocol {

// A thread that calls `serve` whenever its socket has a message, until it is destroyed.
class SocketThread {
 public:
  SocketThread(Socket socket, const std::string& log_tag, std::function<void(Socket&)> serve);
  SocketThread(const SocketThread&) = delete;
  SocketThread& operator=(const SocketThread&) = delete;
  ~SocketThread();

 private:
  void Run();

  Socket socket_;
  std::function<void(Socket&)> serve_;
  Fd stop_fd_;
  std::thread thread_;
};

}  // namespace shoal::protocol
