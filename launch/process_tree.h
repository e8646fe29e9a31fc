#pragma once

#include <sys/types.h>

#include <chrono>
#include <set>

namespace shoal::launch {

// Makes this process the parent of every descendant that loses its own, so that neither a double
// fork nor a new session takes a process out of the tree.
void AdoptOrphans();

std::set<pid_t> Children();

bool IsDescendant(pid_t pid);
void SignalDescendants(int signal);

// Asks every descendant to end, kills those that are left after `grace`, and reaps them all.
// Children in `spared` are left alone, with their descendants. SIGCHLD must be blocked.
void EndDescendants(std::chrono::milliseconds grace, const std::set<pid_t>& spared = {});

}  // namespace shoal::launch
