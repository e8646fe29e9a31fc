#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <initializer_list>
#include <optional>
#include <string>

#include "net/fd.h"

namespace shoal::launch {

using Clock = std::chrono::steady_clock;

// Both ends close on exec.
struct Pipe {
  static Pipe Open();

  Fd reader;
  Fd writer;
};

// One read. Nothing if it would block, and no bytes at the end of the stream.
std::optional<std::string> ReadSome(int fd);
// Enough of them to empty the largest pipe, and a bound against a writer that never pauses.
constexpr int kMaxDrainReads = 32;

sigset_t SignalSet(std::initializer_list<int> signals);
// Such as "SIGKILL".
std::string SignalName(int signal);
// What waitpid's status says: "exited with status 3", "was killed by SIGKILL".
std::string DescribeStatus(int status);
// For poll: never negative, and rounded up.
int MillisecondsUntil(Clock::time_point deadline);

}  // namespace shoal::launch
