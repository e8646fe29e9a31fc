#include "net/network.h"

#include <glog/logging.h>
#include <zmq.h>

#include <shoal/engine/error.h>

#include "net/credentials.h"
#include "net/socket_thread.h"

namespace shoal::protocol {
namespace {

// Each attempt with a wrong key costs the listener a key exchange and a line of its log.
constexpr int kKeyedReconnectMs = 50;

}  // namespace

Network::Network(const JobConfig& job)
    : job_(job),
      log_tag_(job.name()),
      site_(Site::Find(job)),
      context_(Socket::MakeContext()),
      rejections_(std::make_shared<RejectionLog>("connection")) {
  if (job.key) credentials_ = std::make_unique<Credentials>(*job.key, job.trusted_network);
  if (IsLoopback(address())) return;
  const ThreadLogTag tag(log_tag_);
  LOG(INFO) << "using interface " << site_.own.name << " (" << address()
            << "); the scheduler is at " << site_.root << ", and tensors are "
            << (job.trusted_network ? "not " : "") << "encrypted";
}

Network::~Network() = default;

Socket Network::OpenControl(const Socket::Options& options, const Payload& routing_id) {
  if (job_.role == Role::kScheduler) {
    if (job_.listen_fd) PrepareListener(*job_.listen_fd, site_.root.port, !job_.key);
    return ListenAt(Traffic::kControl, options, site_.root.port, job_.listen_fd);
  }
  return Socket::Connect(context_, options, site_.root, routing_id, [this](Socket& caller) {
    PrepareCaller(caller, Traffic::kControl, site_.root);
    first_handshake_.emplace(caller, job_);
  });
}

void Network::ThrowIfRefused() {
  if (!first_handshake_) return;
  if (const std::optional<std::string> reason = first_handshake_->FindRefusal()) {
    Fail("the scheduler at ", site_.root, " refused this ", job_.role, ": ", *reason);
  }
}

Socket Network::Listen(Traffic traffic, const Socket::Options& options) {
  return ListenAt(traffic, options, 0, std::nullopt);
}

Socket Network::Connect(Traffic traffic, const Socket::Options& options, const Endpoint& listener,
                        const Payload& routing_id) {
  Require(IsAddress(listener.host), "a peer listens at '", listener, "'; expected an IPv4 address");
  Require(job_.key || IsLoopback(listener.host), "a peer listens at ", listener,
          ", which is not a loopback address, and the job has no key (SHOAL_KEY_FILE)");
  Require(traffic != Traffic::kLocalData || IsOwnAddress(listener.host), "the peer at ", listener,
          " is not on this host, so what is sent to it must be encrypted");
  return Socket::Connect(context_, options, listener, routing_id,
                         [&](Socket& caller) { PrepareCaller(caller, traffic, listener); });
}

bool Network::Encrypts(Traffic traffic) const {
  return traffic == Traffic::kControl || (traffic == Traffic::kData && !job_.trusted_network);
}

Socket Network::ListenAt(Traffic traffic, const Socket::Options& options, int port,
                         std::optional<int> fd) {
  if (!credentials_) return Socket::Listen(context_, options, {address(), port}, fd);
  if (!zap_) StartZap();
  Socket socket = Socket::Listen(context_, options, {address(), port}, fd, [&](Socket& listener) {
    credentials_->Guard(listener, Encrypts(traffic));
    LogFailedHandshakes(listener, log_tag_, rejections_);
  });
  if (!Encrypts(traffic)) credentials_->AcceptPasswordOf({address(), socket.local_port()});
  return socket;
}

void Network::PrepareCaller(Socket& caller, Traffic traffic, const Endpoint& listener) const {
  if (!credentials_) return;
  credentials_->Present(caller, Encrypts(traffic), listener);
  caller.Set(ZMQ_RECONNECT_IVL, kKeyedReconnectMs);
}

void Network::StartZap() {
  zap_ = std::make_unique<SocketThread>(
      Socket::ListenForZap(context_), log_tag_, [this](Socket& requests) {
        const std::vector<Payload> request = requests.Receive();
        if (!request.empty()) requests.Send(credentials_->Judge(request, *rejections_));
      });
}

}  // namespace shoal::protocol
