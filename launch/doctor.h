#pragma once

#include "launch/host_options.h"

namespace shoal::launch {

struct DoctorOptions {
  HostOptions hosts;
};

// Starts an agent on every host as a job would, and prints what it finds and what to do about it.
// Returns the exit status. The caller must have no other thread.
int Doctor(const DoctorOptions& options);

}  // namespace shoal::launch
