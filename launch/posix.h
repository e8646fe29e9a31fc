#pragma once

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include <shoal/engine/error.h>

namespace shoal::launch {

using Clock = std::chrono::steady_clock;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { Close(); }

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  void StopBlocking() const;
  void Close() {
    if (is_open()) close(std::exchange(fd_, -1));
  }

 private:
  int fd_ = -1;
};

// Passes on a system call's result, or throws "cannot ACTION: REASON".
template <class T>
T Checked(T result, const char* action) {
  if (result < 0) Fail("cannot ", action, ": ", std::strerror(errno));
  return result;
}

// Both ends close on exec.
struct Pipe {
  static Pipe Open();

  Fd reader;
  Fd writer;
};

// One read. Nothing if it would block, and no bytes at the end of the stream.
std::optional<std::string> ReadSome(int fd);
// Enough of them to empty the largest pipe, and a bound against a writer that never pauses.
constexpr int kMaxDrainReads = 32;

sigset_t SignalSet(std::initializer_list<int> signals);
// Such as "SIGKILL".
std::string SignalName(int signal);
// What waitpid's status says: "exited with status 3", "was killed by SIGKILL".
std::string DescribeStatus(int status);
// For poll: never negative, and rounded up.
int MillisecondsUntil(Clock::time_point deadline);

}  // namespace shoal::launch
