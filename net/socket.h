#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/messages.h"

namespace shoal::protocol {

// A ZeroMQ socket whose frames are shared with payloads, not copied. Nothing here blocks, except
// the release of the context, for as long as its sockets linger. Use it from one thread at a time.
class Socket {
 public:
  using Context = std::shared_ptr<void>;
  // Sets more options, just before a socket listens or connects.
  using Prepare = std::function<void(Socket&)>;

  struct Options {
    int64_t max_frame_bytes = 0;
    int linger_ms = 0;          // How long unsent messages may delay closing.
    int send_buffer_bytes = 0;  // 0 leaves it to the kernel.
  };

  // Also makes malloc, for the whole process, keep more freed memory for reuse.
  static Context MakeContext();

  // A ROUTER: its messages begin with a frame that names the peer. Port 0 picks a free one. With
  // `listen_fd` it takes over that socket instead of making one.
  static Socket Listen(const Context& context, const Options& options, const Endpoint& endpoint,
                       std::optional<int> listen_fd, const Prepare& prepare = {});
  // A DEALER, which keeps trying until the other side listens.
  static Socket Connect(const Context& context, const Options& options, const Endpoint& endpoint,
                        const Payload& routing_id, const Prepare& prepare = {});
  // A REP, which the context's listeners ask whether to admit each peer.
  static Socket ListenForZap(const Context& context);

  void Set(int option, int value);
  void SetBytes(int option, std::span<const std::byte> value);
  // A socket that receives the ZMQ_EVENTs named in `events`. ZeroMQ would block for ever if it were
  // closed first, so give its owner to KeepUntilClosed.
  Socket Monitor(int events);
  void KeepUntilClosed(std::shared_ptr<void> monitor_owner);

  // False if the peer has gone.
  bool Send(const std::vector<Payload>& frames);
  // Empty if no message is waiting.
  std::vector<Payload> Receive();

  bool listens() const { return listens_; }
  int local_port() const;
  void* handle() const { return handle_.get(); }

 private:
  struct Closer {
    void operator()(void* handle) const;

    Context context;
    std::shared_ptr<void> monitor_owner;
  };

  Socket(const Context& context, const Options& options, int type);

  std::unique_ptr<void, Closer> handle_;
  bool listens_;
};

}  // namespace shoal::protocol
