#include "net/termination.h"

#include <atomic>
#include <csignal>
#include <mutex>

namespace shoal {
namespace {

std::mutex mutex;
struct sigaction former_action;
std::atomic<int> watches = 0;
std::atomic<bool> requested = false;

}  // namespace

TerminationWatch::TerminationWatch() {
  const std::lock_guard lock(mutex);
  if (watches++ > 0) return;
  struct sigaction action {};
  action.sa_handler = [](int) { requested = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, &former_action);
}

TerminationWatch::~TerminationWatch() {
  const std::lock_guard lock(mutex);
  if (--watches > 0) return;
  sigaction(SIGTERM, &former_action, nullptr);
  requested = false;
}

bool TerminationIsWatched() { return watches > 0; }
bool TerminationIsRequested() { return requested; }
void RequestTermination() { requested = true; }

}  // namespace shoal
