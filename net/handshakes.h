#pragma once

#include <memory>
#include <optional>
#include <string>

#include "net/log.h"
#include "net/socket.h"

// Most handshakes that fail never reach ZAP. A socket's monitor tells of those.
namespace shoal::protocol {

// For as long as `listener` is open, logs each failed handshake with the peer's address. Call it
// before the socket listens.
void LogFailedHandshakes(Socket& listener, const std::string& log_tag,
                         const std::shared_ptr<RejectionLog>& log);

// Follows the attempts of a socket that connects, until one succeeds.
class FirstHandshake {
 public:
  // Before `caller` connects.
  FirstHandshake(Socket& caller, const JobConfig& job);

  // Never blocks. Why the listener will not have us, once that is clear.
  std::optional<std::string> FindRefusal();

 private:
  std::string BlameKey() const;

  std::shared_ptr<Socket> events_;  // Null after a success.
  bool has_key_;
  bool trusted_network_;
  int hang_ups_ = 0;
};

}  // namespace shoal::protocol
