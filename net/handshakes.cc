#include "net/handshakes.h"

#include <zmq.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include <shoal/engine/error.h>

#include "net/address.h"
#include "net/credentials.h"
#include "net/socket_thread.h"

namespace shoal::protocol {
namespace {

constexpr int kFailures =
    ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;
constexpr int kVerdicts = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
// A listener that cannot read our greeting only hangs up. So does one that dies, but only once.
constexpr int kHangUpsOfARefusal = 3;

struct Event {
  uint16_t kind = 0;
  int32_t value = 0;
};

std::optional<Event> NextEvent(Socket& events) {
  const std::vector<Payload> frames = events.Receive();
  if (frames.empty()) return std::nullopt;
  Event event;
  std::memcpy(&event.kind, frames[0].bytes.data(), sizeof(event.kind));
  std::memcpy(&event.value, &frames[0].bytes[sizeof(event.kind)], sizeof(event.value));
  return event;
}

const char* DescribeFailure(const Event& event) {
  if (event.kind == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL) {
    return "did not show that it has this job's key";
  }
  if (event.value == ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC) {
    return "has another key than this job's, or its bytes were changed on the way";
  }
  if (event.value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) {
    return "has no key, or differs from this process in SHOAL_TRUSTED_NETWORK";
  }
  return "sent a malformed frame";
}

// A listener's events name no peer, and only some of them a descriptor. A failure is followed at
// once by the disconnection that it causes.
class FailureLogger {
 public:
  explicit FailureLogger(std::shared_ptr<RejectionLog> log) : log_(std::move(log)) {}

  void operator()(Socket& events) {
    ++turn_;
    while (const std::optional<Event> event = NextEvent(events)) {
      if (event->kind == ZMQ_EVENT_ACCEPTED) {
        connections_[event->value] = {PeerAddress(event->value), turn_, verdicts_};
      } else if (event->kind == ZMQ_EVENT_DISCONNECTED) {
        OnDisconnected(connections_[event->value]);
      } else if ((event->kind & kVerdicts) != 0) {
        ++verdicts_;
      } else {
        failure_ = event;
      }
    }
  }

 private:
  struct Connection {
    std::string address;
    int64_t turn = 0;
    int64_t earlier_verdicts = 0;
  };

  void OnDisconnected(const Connection& connection) {
    const std::optional<Event> failure = std::exchange(failure_, std::nullopt);
    // A peer that does not speak ZMTP 3 is dropped with no other event.
    if (!failure && verdicts_ > connection.earlier_verdicts) return;
    // Within one turn, the descriptor may already have been another's when we asked for its peer.
    const bool known = connection.turn != turn_ && !connection.address.empty();
    log_->Add(StrCat(known ? connection.address : "a peer that has gone", " ",
                     failure ? DescribeFailure(*failure) : "does not speak Shoal's protocol"));
  }

  std::shared_ptr<RejectionLog> log_;
  std::map<int, Connection> connections_;  // The last one of each descriptor.
  std::optional<Event> failure_;
  int64_t turn_ = 0;
  int64_t verdicts_ = 0;
};

}  // namespace

void LogFailedHandshakes(Socket& listener, const std::string& log_tag,
                         const std::shared_ptr<RejectionLog>& log) {
  Socket events =
      listener.Monitor(kFailures | kVerdicts | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED);
  listener.KeepUntilClosed(
      std::make_shared<SocketThread>(std::move(events), log_tag, FailureLogger(log)));
}

FirstHandshake::FirstHandshake(Socket& caller, const JobConfig& job)
    : events_(std::make_shared<Socket>(caller.Monitor(kFailures | kVerdicts))),
      has_key_(job.key.has_value()),
      trusted_network_(job.trusted_network) {
  caller.KeepUntilClosed(events_);
}

std::optional<std::string> FirstHandshake::FindRefusal() {
  while (events_) {
    const std::optional<Event> event = NextEvent(*events_);
    if (!event) break;
    if (event->kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      events_.reset();
    } else if (event->kind == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL) {
      const bool hung_up = event->value == EPIPE || event->value == ECONNRESET;
      if (hung_up && ++hang_ups_ >= kHangUpsOfARefusal) return BlameKey();
    } else if (event->kind == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH && event->value == kRefusedForTrust) {
      return StrCat("SHOAL_TRUSTED_NETWORK is ", trusted_network_, " here and ", !trusted_network_,
                    " there; give every process the same");
    } else {
      return BlameKey();
    }
  }
  return std::nullopt;
}

std::string FirstHandshake::BlameKey() const {
  return StrCat(has_key_ ? "it does not have the key in SHOAL_KEY_FILE"
                         : "it asks for a key, and SHOAL_KEY_FILE is not set",
                ", or it is not Shoal's; give every process the same key file");
}

}  // namespace shoal::protocol
