#include "net/socket.h"

#include <malloc.h>
#include <zmq.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {
namespace {

// Below this a copy costs less than sharing does.
constexpr int64_t kZeroCopyFromBytes = 1024;
constexpr int kFirstReconnectMs = 2;
constexpr int kLastReconnectMs = 50;
// ZeroMQ measures a frame while CURVE's 33 bytes are still on it, and also those of a handshake.
constexpr int64_t kEnvelopeBytes = 512;

void Check(bool succeeded, const char* action) {
  if (!succeeded) Fail("ZeroMQ cannot ", action, ": ", zmq_strerror(errno));
}

template <class Function>
int RetryInterrupted(Function function) {
  while (true) {
    const int result = function();
    if (result >= 0 || errno != EINTR) return result;
  }
}

// libzmq allocates each frame that it receives. By default glibc hands that memory back to the
// kernel between rounds, and faulting it in again halves the rate on loopback.
void KeepFreedFrames() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

class Frame {
 public:
  Frame() { zmq_msg_init(&message_); }
  explicit Frame(const Payload& payload) {
    if (payload.size() < kZeroCopyFromBytes) {
      Check(zmq_msg_init_size(&message_, payload.size()) == 0, "make a frame");
      if (payload.size() > 0) std::memcpy(zmq_msg_data(&message_), payload.bytes.data(), size());
      return;
    }
    auto held = std::make_unique<Payload>(payload);
    const auto release = [](void* /*data*/, void* hint) { delete static_cast<Payload*>(hint); };
    auto* data = const_cast<std::byte*>(payload.bytes.data());
    Check(zmq_msg_init_data(&message_, data, payload.size(), release, held.get()) == 0,
          "make a frame");
    static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value)
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { zmq_msg_close(&message_); }

  zmq_msg_t* get() { return &message_; }
  size_t size() const { return zmq_msg_size(&message_); }
  std::span<const std::byte> bytes() {
    return {static_cast<std::byte*>(zmq_msg_data(get())), size()};
  }

 private:
  zmq_msg_t message_;
};

}  // namespace

Socket::Context Socket::MakeContext() {
  KeepFreedFrames();
  void* context = zmq_ctx_new();
  Check(context != nullptr, "start");
  zmq_ctx_set(context, ZMQ_MAX_SOCKETS, 2 * kMaxServers);
  return {context, [](void* ended) { RetryInterrupted([ended] { return zmq_ctx_term(ended); }); }};
}

void Socket::Closer::operator()(void* handle) const {
  if (monitor_owner) zmq_socket_monitor(handle, nullptr, 0);
  zmq_close(handle);
}

void Socket::Set(int option, int value) { SetBytes(option, std::as_bytes(std::span(&value, 1))); }

void Socket::SetBytes(int option, std::span<const std::byte> value) {
  Check(zmq_setsockopt(handle(), option, value.data(), value.size()) == 0, "set an option");
}

Socket::Socket(const Context& context, const Options& options, int type)
    : handle_(zmq_socket(context.get(), type), Closer{context}), listens_(type == ZMQ_ROUTER) {
  Check(handle_ != nullptr, "open a socket");
  Set(ZMQ_LINGER, options.linger_ms);
  const int64_t max_bytes = options.max_frame_bytes + kEnvelopeBytes;
  SetBytes(ZMQ_MAXMSGSIZE, std::as_bytes(std::span(&max_bytes, 1)));
  if (options.send_buffer_bytes > 0) Set(ZMQ_SNDBUF, options.send_buffer_bytes);
  // The mark counts messages. Byte credits and deadlines bound what we queue instead.
  Set(ZMQ_SNDHWM, 0);
}

Socket Socket::Listen(const Context& context, const Options& options, const Endpoint& endpoint,
                      std::optional<int> listen_fd, const Prepare& prepare) {
  Socket socket(context, options, ZMQ_ROUTER);
  socket.Set(ZMQ_ROUTER_MANDATORY, 1);
  socket.Set(ZMQ_ROUTER_HANDOVER, 1);
  socket.Set(ZMQ_BACKLOG, 4096);
  if (listen_fd) socket.Set(ZMQ_USE_FD, *listen_fd);
  if (prepare) prepare(socket);
  const std::string address = StrCat("tcp://", endpoint);
  if (RetryInterrupted([&] { return zmq_bind(socket.handle(), address.c_str()); }) != 0) {
    const char* remedy = errno == EADDRINUSE ? "; choose another DMLC_PS_ROOT_PORT" : "";
    Fail("cannot listen on ", endpoint, ": ", zmq_strerror(errno), remedy);
  }
  return socket;
}

Socket Socket::Connect(const Context& context, const Options& options, const Endpoint& endpoint,
                       const Payload& routing_id, const Prepare& prepare) {
  Socket socket(context, options, ZMQ_DEALER);
  socket.Set(ZMQ_RECONNECT_IVL, kFirstReconnectMs);
  socket.Set(ZMQ_RECONNECT_IVL_MAX, kLastReconnectMs);
  socket.SetBytes(ZMQ_ROUTING_ID, routing_id.bytes);
  if (prepare) prepare(socket);
  void* handle = socket.handle();
  const std::string address = StrCat("tcp://", endpoint);
  Check(RetryInterrupted([&] { return zmq_connect(handle, address.c_str()); }) == 0, "connect");
  return socket;
}

Socket Socket::ListenForZap(const Context& context) {
  Socket socket(context, {}, ZMQ_REP);
  Check(RetryInterrupted([&] { return zmq_bind(socket.handle(), "inproc://zeromq.zap.01"); }) == 0,
        "start authenticating");
  return socket;
}

Socket Socket::Monitor(int events) {
  static std::atomic<int64_t> monitors = 0;
  const std::string address = StrCat("inproc://monitor", ++monitors);
  Socket reader(handle_.get_deleter().context, {}, ZMQ_PAIR);
  // At the mark, ZeroMQ's one thread for all connections would wait for the reader.
  reader.Set(ZMQ_RCVHWM, 0);
  Check(zmq_socket_monitor(handle(), address.c_str(), events) == 0 &&
            RetryInterrupted([&] { return zmq_connect(reader.handle(), address.c_str()); }) == 0,
        "watch a socket");
  return reader;
}

void Socket::KeepUntilClosed(std::shared_ptr<void> monitor_owner) {
  handle_.get_deleter().monitor_owner = std::move(monitor_owner);
}

int Socket::local_port() const {
  std::array<char, 256> address{};
  size_t size = address.size();
  Check(zmq_getsockopt(handle(), ZMQ_LAST_ENDPOINT, address.data(), &size) == 0, "tell its port");
  return std::stoi(std::strrchr(address.data(), ':') + 1);
}

bool Socket::Send(const std::vector<Payload>& frames) {
  for (const Payload& payload : frames) {
    Frame frame(payload);
    const int flags = ZMQ_DONTWAIT | (&payload == &frames.back() ? 0 : ZMQ_SNDMORE);
    if (RetryInterrupted([&] { return zmq_msg_send(frame.get(), handle(), flags); }) >= 0) continue;
    // There is no high-water mark, so EAGAIN also means a connection that is closing.
    Check(errno == EHOSTUNREACH || errno == EAGAIN, "send");
    return false;
  }
  return true;
}

std::vector<Payload> Socket::Receive() {
  std::vector<Payload> frames;
  for (bool more = true; more;) {
    const auto frame = std::make_shared<Frame>();
    if (RetryInterrupted([&] { return zmq_msg_recv(frame->get(), handle(), ZMQ_DONTWAIT); }) < 0) {
      Check(errno == EAGAIN, "receive");
      return {};
    }
    more = zmq_msg_more(frame->get()) != 0;
    frames.push_back({frame, frame->bytes()});
  }
  return frames;
}

}  // namespace shoal::protocol
