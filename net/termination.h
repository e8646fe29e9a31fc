#pragma once

// SIGTERM as a request to stop after a snapshot. All of this is thread-safe.
namespace shoal {

// While there is one, SIGTERM does not end this process, and is only noted.
class TerminationWatch {
 public:
  TerminationWatch();
  TerminationWatch(const TerminationWatch&) = delete;
  TerminationWatch& operator=(const TerminationWatch&) = delete;
  ~TerminationWatch();
};

bool TerminationIsWatched();
bool TerminationIsRequested();
// As if SIGTERM had come.
void RequestTermination();

}  // namespace shoal
