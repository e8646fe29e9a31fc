#pragma once

#include <functional>

#include "launch/posix.h"

namespace shoal::launch {

// How long a process has between SIGTERM and SIGKILL.
constexpr std::chrono::seconds kEndGrace{2};

// What a supervisor is told by the process that the user started. It reads both without blocking.
struct Controls {
  std::string name;  // Of the two together, such as "the launcher".
  Fd signals;        // A signalfd, for SIGCHLD and the user's signals, which are all blocked.
  Fd lifeline;       // Readable once the process that the user started is gone.
};

// No process can clean up after its own SIGKILL, so two guard each other. This runs `supervise` in
// a child with a session of its own, passes the user's signals on to it, and returns its exit
// status, or that for what it throws. If the child is killed, this ends all that it leaves, and
// throws. The caller must have no other thread.
int RunGuarded(const std::string& name, const std::function<int(const Controls&)>& supervise);

}  // namespace shoal::launch
