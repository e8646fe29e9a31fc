#pragma once

#include <string>

namespace shoal::launch {

// The flags that `shoal launch` and `shoal doctor` share, by their names.
struct HostOptions {
  std::string launcher;  // By default ssh with a hostfile, and local without.
  std::string hostfile;
  int port = 0;  // The scheduler's; 0 takes a free one.
};

}  // namespace shoal::launch
