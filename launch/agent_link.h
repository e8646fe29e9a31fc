#pragma once

#include <array>
#include <chrono>
#include <string>
#include <string_view>

#include "agent.pb.h"
#include "launch/posix.h"

// The link between the launcher and an agent: the stdin and stdout of ssh, mpirun or srun. A
// message is a line of text, which all three pass on unchanged, and which stands out from whatever
// a login script prints.

namespace shoal::launch {

// "shoal-agent-1:", the message in base64, and a newline.
std::string EncodeLine(const google::protobuf::MessageLite& message);
// False for a line that is no message. Throws if it is a damaged one, or of another version.
bool DecodeLine(std::string_view line, google::protobuf::MessageLite& message);

// mpirun and srun do not encrypt what they carry, so a job's key and commands travel sealed.
class SealOpener {
 public:
  SealOpener();

  std::string public_key() const { return {public_key_.begin(), public_key_.end()}; }
  // Throws unless it was sealed for this object.
  wire::Start Open(const std::string& sealed) const;

 private:
  std::array<unsigned char, 32> public_key_{};
  std::array<unsigned char, 32> secret_key_{};
};

std::string Seal(const wire::Start& start, const std::string& public_key);

// Times heartbeats, and finds the other side silent. It counts beats rather than time, so that it
// does not hold its own suspension against the other.
class Pulse {
 public:
  explicit Pulse(std::chrono::milliseconds timeout) : interval_(timeout / kBeats) {}

  Clock::time_point next_beat() const { return next_beat_; }
  // Whether a heartbeat is due, which the caller then sends.
  bool Beat();
  void Hear() { unanswered_ = 0; }
  bool is_silent() const { return unanswered_ > kBeats; }

 private:
  static constexpr int kBeats = 24;  // In one timeout.

  Clock::duration interval_;
  Clock::time_point next_beat_ = Clock::now();
  int unanswered_ = 0;
};

}  // namespace shoal::launch
