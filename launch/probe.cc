#include "launch/probe.h"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <random>

#include "launch/ipv4.h"
#include "net/address.h"

namespace shoal::launch {
namespace {

constexpr std::chrono::milliseconds kMeasuringTime{500};
// One more makes the oldest go, which has long had its greeting.
constexpr size_t kMaxCallers = 256;
constexpr size_t kBlockBytes = 1 << 20;

}  // namespace

wire::Listening Prober::Listen(const wire::Listen& order) {
  TakeListener();
  wire::Listening reply;
  try {
    listener_ = Listener::Open(order.address(), order.port());
  } catch (const Error& error) {
    reply.set_error(error.what());
    return reply;
  }
  listener_.socket.StopBlocking();
  std::random_device random;
  greeting_ = fmt::format("shoal-probe-1:{:08x}{:08x}\n", random(), random());
  reply.set_port(listener_.port);
  reply.set_greeting(greeting_);
  return reply;
}

Fd Prober::TakeListener() {
  callers_.clear();
  return std::move(listener_.socket);
}

void Prober::Dial(const wire::Dial& order) {
  const sockaddr_in place = protocol::SocketAddressOf({order.address(), order.target().port()});
  Fd fd(Checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket"));
  Call& call = calls_.emplace_back(Call{order, std::move(fd), Clock::now() + timeout_});
  if (connect(call.socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) < 0 &&
      errno != EINPROGRESS) {
    Finish(call, std::strerror(errno));
  }
}

void Prober::BeforeWait() {
  std::erase_if(callers_, [](const Fd& caller) { return !caller.is_open(); });
  while (callers_.size() > kMaxCallers) callers_.pop_front();
  if (!greeting_.empty()) loop().Watch(listener_.socket.get(), POLLIN, [this] { Answer(); });
  for (Fd& caller : callers_) {
    loop().Watch(caller.get(), POLLIN, [&caller] {
      // With MSG_TRUNC, TCP drops the bytes instead of copying them.
      const ssize_t size = recv(caller.get(), nullptr, 16 * kBlockBytes, MSG_TRUNC);
      if (size == 0 || (size < 0 && errno != EAGAIN)) caller.Close();
    });
  }

  std::erase_if(calls_, [](const Call& call) { return !call.socket.is_open(); });
  for (Call& call : calls_) {
    loop().WakeAt(call.deadline);
    loop().Watch(call.socket.get(), call.answered ? POLLOUT : POLLIN,
                 [this, &call] { call.answered ? Send(call) : Hear(call); });
  }
}

void Prober::AfterWait() {
  for (Call& call : calls_) {
    if (call.socket.is_open() && Clock::now() >= call.deadline) {
      Finish(call, call.answered ? "" : std::strerror(ETIMEDOUT));
    }
  }
}

void Prober::Answer() {
  Fd caller(accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!caller.is_open()) return;
  send(caller.get(), greeting_.data(), greeting_.size(), MSG_NOSIGNAL);
  callers_.push_back(std::move(caller));
}

void Prober::Hear(Call& call) {
  std::array<char, 64> buffer{};
  const ssize_t size = recv(call.socket.get(), buffer.data(), buffer.size(), 0);
  if (size < 0) return errno == EAGAIN ? void() : Finish(call, std::strerror(errno));
  call.heard.append(buffer.data(), size);
  const std::string& greeting = call.order.target().greeting();
  if (size == 0 || !greeting.starts_with(call.heard))
    return Finish(call, "Another program answers");
  if (call.heard != greeting) return;
  if (!call.order.measures()) return Finish(call, "");
  call.answered = Clock::now();
  call.deadline = Clock::now() + kMeasuringTime;
}

void Prober::Send(Call& call) {
  static const std::string block(kBlockBytes, '\0');
  const ssize_t size = send(call.socket.get(), block.data(), block.size(), MSG_NOSIGNAL);
  if (size >= 0) {
    call.sent_bytes += size;
  } else if (errno != EAGAIN) {
    Finish(call, std::strerror(errno));
  }
}

void Prober::Finish(Call& call, const std::string& error) {
  wire::Dialed& result = results_.emplace_back();
  result.set_id(call.order.id());
  result.set_error(error);
  const sockaddr_in own = OwnAddress(call.socket);
  result.set_own_address(protocol::AddressOf(reinterpret_cast<const sockaddr*>(&own)));
  if (call.answered) {
    int unconfirmed_bytes = 0;
    ioctl(call.socket.get(), SIOCOUTQ, &unconfirmed_bytes);
    const std::chrono::duration<double> time = Clock::now() - *call.answered;
    result.set_bytes_per_second(static_cast<double>(call.sent_bytes - unconfirmed_bytes) /
                                time.count());
    // What is still queued would slow the next measurement.
    const linger discard{.l_onoff = 1, .l_linger = 0};
    setsockopt(call.socket.get(), SOL_SOCKET, SO_LINGER, &discard, sizeof discard);
  }
  call.socket.Close();
}

}  // namespace shoal::launch
