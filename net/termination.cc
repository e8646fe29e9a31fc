#include "net/termination.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace shoal {
namespace {

std::mutex mutex;
struct sigaction former_action;
std::atomic<int> watches = 0;
std::atomic<bool> requested = false;
std::atomic<pid_t> watcher = 0;

// A forked child takes no snapshots, so the signal ends it as usual.
void OnTermination(int number) {
  requested = true;
  if (getpid() == watcher) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

TerminationWatch::TerminationWatch() {
  const std::lock_guard lock(mutex);
  if (watches++ > 0) return;
  struct sigaction action {};
  watcher = getpid();
  action.sa_handler = OnTermination;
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
