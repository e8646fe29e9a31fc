#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "net/messages.h"

namespace shoal::protocol {

constexpr uint8_t kProtocolVersion = 1;

// Which run of which job a message belongs to.
struct Stamp {
  std::string job_id;
  uint32_t generation = 0;

  friend bool operator==(const Stamp&, const Stamp&) = default;
};

struct Envelope {
  Stamp stamp;
  Message message;
};

// A header frame, then the payloads, which are shared and not copied.
std::vector<Payload> Encode(const Stamp& stamp, const Message& message);

// Throws an Error that says what is malformed or past its limit. Payloads share the frames, unless
// a frame is not aligned for every element type.
Envelope Decode(const std::vector<Payload>& frames);

}  // namespace shoal::protocol
