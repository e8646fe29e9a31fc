#pragma once

#include <string>

#include "launch/posix.h"

namespace shoal::launch {

namespace wire {
class Hello;
}

// Such as "0.1.0".
std::string Version();

// What the plan of a job needs to know of a host.
struct HostFacts {
  static HostFacts OfThisHost();

  std::string shoal;  // The file of this program.
  std::string path;   // The variable PATH.
  int cores = 1;      // In the affinity mask.
};

// Fills in the version, the names, the facts and the memory.
void DescribeThisHost(wire::Hello& hello);
// Starts the GPU driver, and with it threads.
void DescribeGpus(wire::Hello& hello);

// A TCP socket that listens. The scheduler's is opened before any process starts, so that the port
// is known and taken, and none has to try again to connect.
struct Listener {
  // Port 0 takes a free one.
  static Listener Open(const std::string& address, int port);

  Fd socket;
  int port = 0;
};

}  // namespace shoal::launch
