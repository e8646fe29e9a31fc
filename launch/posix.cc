#include "launch/posix.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <limits>

namespace shoal::launch {

std::optional<std::string> ReadSome(int fd) {
  std::array<char, 1 << 16> buffer;
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  return std::string(buffer.data(), std::max<ssize_t>(size, 0));  // A terminal ends with EIO.
}

Pipe Pipe::Open() {
  std::array<int, 2> ends{};
  Checked(pipe2(ends.data(), O_CLOEXEC), "open a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

sigset_t SignalSet(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? StrCat("SIG", name) : StrCat("signal ", signal);
}

std::string DescribeStatus(int status) {
  if (WIFSIGNALED(status)) return "was killed by " + SignalName(WTERMSIG(status));
  return StrCat("exited with status ", WEXITSTATUS(status));
}

int MillisecondsUntil(Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace shoal::launch
