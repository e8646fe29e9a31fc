#include "launch/process_tree.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "engine/text.h"
#include "launch/posix.h"

namespace shoal::launch {
namespace {

// A process that outlives SIGKILL by this long is stuck in the kernel, or is another user's.
constexpr std::chrono::seconds kKillTimeout{5};

std::optional<pid_t> ReadParent(const std::filesystem::path& process) {
  std::ifstream file(process / "stat");
  std::string text;
  std::getline(file, text, '\0');
  // "PID (NAME) STATE PARENT ...", where NAME may hold anything.
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  if (fields >> state >> parent) return parent;
  return std::nullopt;
}

std::map<pid_t, std::set<pid_t>> ChildrenByParent() {
  std::map<pid_t, std::set<pid_t>> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = ParseNumber<pid_t>(entry.path().filename().string());
    if (!pid) continue;
    if (const auto parent = ReadParent(entry.path())) children[*parent].insert(*pid);
  }
  return children;
}

// Parents come before their children.
std::vector<pid_t> Descendants(const std::set<pid_t>& spared) {
  auto children = ChildrenByParent();
  std::vector<pid_t> found = {getpid()};
  for (size_t i = 0; i < found.size(); ++i) {
    for (const pid_t child : children[found[i]]) {
      if (!spared.contains(child)) found.push_back(child);
    }
  }
  found.erase(found.begin());
  return found;
}

// Reaps until no descendant is left, and then returns true. Each round sends `signal`, unless it
// is 0, so that it also reaches a process that was forked meanwhile.
bool ReapAll(int signal, std::chrono::milliseconds timeout, const std::set<pid_t>& spared) {
  const Clock::time_point deadline = Clock::now() + timeout;
  const sigset_t child_ended = SignalSet({SIGCHLD});
  while (true) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (reaped < 0) return true;
    const std::vector<pid_t> left = Descendants(spared);
    // A scan can miss a process that moves, so it decides only where waitpid cannot.
    if (left.empty() && !spared.empty()) return true;
    for (const pid_t pid : left) kill(pid, signal);

    const int wait_ms = MillisecondsUntil(deadline);
    if (wait_ms == 0) return false;
    const timespec wait{.tv_sec = wait_ms / 1000, .tv_nsec = wait_ms % 1000 * 1'000'000L};
    sigtimedwait(&child_ended, nullptr, &wait);
  }
}

}  // namespace

void AdoptOrphans() { Checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper"); }

std::set<pid_t> Children() { return ChildrenByParent()[getpid()]; }

bool IsDescendant(pid_t pid) { return std::ranges::count(Descendants({}), pid) > 0; }

void SignalDescendants(int signal) {
  for (const pid_t pid : Descendants({})) kill(pid, signal);
}

void EndDescendants(std::chrono::milliseconds grace, const std::set<pid_t>& spared) {
  for (const pid_t pid : Descendants(spared)) {
    kill(pid, SIGTERM);
    kill(pid, SIGCONT);  // A stopped process acts on SIGTERM only once it runs.
  }
  if (!ReapAll(0, grace, spared)) ReapAll(SIGKILL, kKillTimeout, spared);
}

}  // namespace shoal::launch
