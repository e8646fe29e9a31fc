#include "net/transport.h"

#include <sys/eventfd.h>
#include <zmq.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::protocol {
namespace {

// A process's last control message matters. Tensors that are unsent at the end do not.
constexpr Socket::Options kControlOptions = {.max_frame_bytes = kMaxHeaderBytes, .linger_ms = 500};

// A letter comes first, because ZeroMQ reserves the ids that begin with a zero byte.
using RoutingId = std::array<std::byte, 1 + sizeof(uint64_t)>;

Payload RoutingFrame(uint64_t id) {
  RoutingId frame = {std::byte{'s'}};
  std::memcpy(&frame[1], &id, sizeof(id));
  return Payload::CopyOf(frame);
}

uint64_t ReadRoutingFrame(const Payload& frame) {
  Require(frame.bytes.size() == sizeof(RoutingId), "the sender is not a Shoal process");
  uint64_t id = 0;
  std::memcpy(&id, &frame.bytes[1], sizeof(id));
  return id;
}

// Not the rank: a leftover process of another job would take over its namesake's connection.
uint64_t RandomId() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

Link ListensOn(const JobConfig& job) {
  if (job.role == Role::kScheduler) return Link::kControl;
  if (job.role == Role::kServer) return Link::kData;
  return job.meshed ? Link::kFromWorker : Link::kFromNeighbour;
}

Traffic TrafficOf(Link link) {
  const bool relayed = link == Link::kToRelay || link == Link::kFromNeighbour;
  return relayed ? Traffic::kLocalData : Traffic::kData;
}

}  // namespace

Transport::Transport(const JobConfig& job)
    : stamp_{job.job_id, job.generation},
      routing_id_(RoutingFrame(RandomId())),
      data_options_{.max_frame_bytes = kMaxChunkBytes, .send_buffer_bytes = job.send_buffer_bytes},
      network_(job),
      listener_{ListensOn(job)},
      memory_(job.shared_memory) {
  sockets_.emplace(kSchedulerPeer, network_.OpenControl(kControlOptions, routing_id_));
  if (job.role != Role::kScheduler && (job.num_servers > 0 || job.meshed)) {
    sockets_.emplace(listener_, network_.Listen(TrafficOf(listener_.link), data_options_));
  }
  wake_fd_ = Fd(Checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
}

Endpoint Transport::data_endpoint() const {
  const auto found = sockets_.find(listener_);
  return {network_.address(), found == sockets_.end() ? 0 : found->second.local_port()};
}

void Transport::Connect(Peer peer, const Endpoint& endpoint) {
  sockets_.emplace(peer,
                   network_.Connect(TrafficOf(peer.link), data_options_, endpoint, routing_id_));
  if (!IsOwnAddress(endpoint.host)) return;
  if (const std::optional<MemoryOffer> offer = memory_.Begin(peer)) Send({peer, *offer});
}

Socket& Transport::SocketFor(Peer peer) {
  return sockets_.at(peer.link == listener_.link ? listener_ : peer);
}

bool Transport::Send(Mail mail) {
  if (auto* batch = std::get_if<Batch>(&mail.message)) memory_.Pack(mail.peer, *batch);
  return SendAs(stamp_, mail);
}

bool Transport::SendAs(const Stamp& stamp, const Mail& mail) {
  Socket& socket = SocketFor(mail.peer);
  std::vector<Payload> frames = Encode(stamp, mail.message);
  if (socket.listens()) frames.insert(frames.begin(), RoutingFrame(mail.peer.id));
  return socket.Send(frames);
}

std::vector<Mail> Transport::Receive(Time timeout) {
  memory_.ForgetCopies();
  std::vector<zmq_pollitem_t> items;
  items.reserve(sockets_.size() + 1);
  for (const auto& [peer, socket] : sockets_) {
    items.push_back({.socket = socket.handle(), .events = ZMQ_POLLIN});
  }
  items.push_back({.fd = wake_fd_.get(), .events = ZMQ_POLLIN});
  if (zmq_poll(items.data(), static_cast<int>(items.size()), timeout.count()) < 0) {
    if (errno != EINTR) Fail("ZeroMQ cannot poll: ", zmq_strerror(errno));
    return {};
  }
  network_.ThrowIfRefused();
  eventfd_t wakes = 0;
  if (items.back().revents != 0) eventfd_read(wake_fd_.get(), &wakes);

  std::vector<Mail> received;
  auto item = items.begin();
  for (const auto& [peer, socket] : sockets_) {
    if (item++->revents == 0) continue;
    if (std::optional<Mail> mail = ReceiveFrom(peer)) received.push_back(std::move(*mail));
  }
  return received;
}

std::optional<Mail> Transport::ReceiveFrom(Peer peer) {
  Socket& socket = SocketFor(peer);
  std::vector<Payload> frames = socket.Receive();
  if (frames.empty()) return std::nullopt;
  try {
    if (socket.listens()) {
      peer.id = ReadRoutingFrame(frames.front());
      frames.erase(frames.begin());
    }
    Envelope envelope = Decode(frames);
    if (envelope.stamp == stamp_) return Accept(peer, std::move(envelope.message));
    TurnAway(peer, envelope);
  } catch (const Error& error) {
    LogRejection(error.what());
  }
  return std::nullopt;
}

std::optional<Mail> Transport::Accept(Peer peer, Message message) {
  if (auto* batch = std::get_if<Batch>(&message)) memory_.Unpack(peer, *batch);
  const auto* offer = std::get_if<MemoryOffer>(&message);
  if (offer == nullptr || peer.link == Link::kControl) return Mail{peer, std::move(message)};
  if (const std::optional<MemoryOffer> own = memory_.OnOffer(peer, *offer)) Send({peer, *own});
  return std::nullopt;
}

void Transport::TurnAway(Peer peer, const Envelope& envelope) {
  const std::string reason =
      envelope.stamp.job_id != stamp_.job_id
          ? "it belongs to another job than the one on this port (SHOAL_JOB_ID differs)"
          : StrCat("it is of generation ", envelope.stamp.generation, ", and the job is in ",
                   stamp_.generation, " (DMLC_NUM_ATTEMPT)");
  LogRejection(reason);
  // Under the stranger's own stamp, or it would not listen.
  if (peer.link == Link::kControl && std::holds_alternative<Join>(envelope.message)) {
    SendAs(envelope.stamp, {peer, Refusal{reason}});
  }
}

void Transport::Wake() const { eventfd_write(wake_fd_.get(), 1); }

void Transport::LogRejection(const std::string& reason) { rejections_.Add(reason); }

}  // namespace shoal::protocol
