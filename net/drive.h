#pragma once

#include <functional>

#include "net/core.h"
#include "net/transport.h"

namespace shoal::protocol {

// Runs `core` on real sockets and time, on the calling thread, until it ends. Throws its cause if
// that was a failure: an Error if it is this process's own, and otherwise a PeerError.
//
// `on_turn` runs after each group of inputs and each Transport::Wake, before the core's effects
// are performed. It must be brief, because heartbeats are sent from the same loop.
void Drive(Core& core, Transport& transport, const std::function<void(Time)>& on_turn = {});

}  // namespace shoal::protocol
