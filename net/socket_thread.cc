#include "net/socket_thread.h"

#include <glog/logging.h>
#include <sys/eventfd.h>
#include <zmq.h>

#include <array>
#include <cerrno>
#include <utility>

#include <shoal/engine/error.h>

#include "net/log.h"

namespace shoal::protocol {

SocketThread::SocketThread(Socket socket, const std::string& log_tag,
                           std::function<void(Socket&)> serve)
    : socket_(std::move(socket)),
      serve_(std::move(serve)),
      stop_fd_(Checked(eventfd(0, EFD_CLOEXEC), "make an eventfd")) {
  thread_ = std::thread([this, log_tag] {
    const ThreadLogTag tag(log_tag);
    Run();
  });
}

SocketThread::~SocketThread() {
  eventfd_write(stop_fd_.get(), 1);
  thread_.join();
}

void SocketThread::Run() {
  std::array<zmq_pollitem_t, 2> items = {{{.socket = socket_.handle(), .events = ZMQ_POLLIN},
                                          {.fd = stop_fd_.get(), .events = ZMQ_POLLIN}}};
  try {
    while (items[1].revents == 0) {
      if (zmq_poll(items.data(), items.size(), -1) < 0) {
        Require(errno == EINTR, "ZeroMQ cannot poll: ", zmq_strerror(errno));
      } else if (items[0].revents != 0) {
        serve_(socket_);
      }
    }
  } catch (const std::exception& error) {
    LOG(ERROR) << "cannot check new connections: " << error.what();
  }
}

}  // namespace shoal::protocol
