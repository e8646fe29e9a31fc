#include "worker/free_memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <utility>

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

int64_t ReadKibibytes(const char* path, const std::string& label) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    int64_t kibibytes = 0;
    if (word == label && file >> kibibytes) return kibibytes * 1024;
  }
  return 0;
}

// The tightest on the way up from this process's group, and the folder of the group that has it.
std::pair<int64_t, std::string> FindControlGroupLimit() {
  std::pair<int64_t, std::string> tightest(kUnlimited, "");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (fs::path group = line.substr(line.find(":/") + 2);; group = group.parent_path()) {
      int64_t limit = 0;
      if (std::ifstream(root / group / (unified ? "memory.max" : "memory.limit_in_bytes")) >>
          limit) {
        tightest = std::min(tightest, {limit, root / group});
      }
      if (!group.has_relative_path()) break;
    }
  }
  return tightest;
}

int64_t LeftUnder(int resource, const char* label) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return static_cast<int64_t>(limit.rlim_cur) - ReadKibibytes("/proc/self/status", label);
}

}  // namespace

std::string NameOfMachine() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot;
}

std::string NameOfControlGroup() { return NameOfMachine() + FindControlGroupLimit().second; }

// getrusage would also count the peak of whichever program forked this one.
int64_t PeakHostBytes() { return ReadKibibytes("/proc/self/status", "VmHWM:"); }

int64_t FreeHostBytes(Sharers sharers) {
  const int64_t in_group = FindControlGroupLimit().first / sharers.control_group -
                           ReadKibibytes("/proc/self/status", "RssAnon:");
  return std::max<int64_t>(
      0, std::min({ReadKibibytes("/proc/meminfo", "MemAvailable:") / sharers.machine, in_group,
                   LeftUnder(RLIMIT_DATA, "VmData:"), LeftUnder(RLIMIT_AS, "VmSize:")}));
}

}  // namespace shoal
