#pragma once

#include <cstdint>
#include <string>

namespace shoal {

// Processes with the same name share a machine's memory, or the limit of a control group.
std::string NameOfMachine();
std::string NameOfControlGroup();

// How many of the job's workers this one shares each with, itself included.
struct Sharers {
  int machine = 1;
  int control_group = 1;
};

// The most that has been resident in this process, or 0 if the system does not tell.
int64_t PeakHostBytes();

// What this process can still take: the least of its share of the machine's available memory, its
// share of its control group's limit, and what ulimit -d and -v leave.
int64_t FreeHostBytes(Sharers sharers);

}  // namespace shoal
