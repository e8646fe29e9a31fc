#include "launch/console.h"

#include <unistd.h>

#include <cerrno>
#include <climits>

namespace shoal::launch {
namespace {

constexpr size_t kMaxQueuedBytes = 1 << 20;
// As much as a pipe that polls as writable is sure to take.
constexpr size_t kMaxChunkBytes = PIPE_BUF;

}  // namespace

void Console::WriteLines(int fd, std::string_view lines) {
  if (lines.empty()) return;
  if (!status_.empty()) Queue(STDERR_FILENO, kEraseLine);
  Queue(fd, lines);
  Queue(STDERR_FILENO, status_);
}

void Console::SetStatus(std::string_view status) {
  if (status == status_) return;
  // One write, so that the bar does not flicker.
  Queue(STDERR_FILENO, std::string(kEraseLine).append(status));
  status_ = status;
}

bool Console::full() const { return queued_bytes_ >= kMaxQueuedBytes; }

void Console::BeforeWait() {
  loop().Watch(waiting().fd, POLLOUT, [this] { Flush(); });
}

pollfd Console::waiting() const {
  return {.fd = chunks_.empty() ? -1 : chunks_.front().fd, .events = POLLOUT};
}

void Console::Flush() {
  for (pollfd next = waiting(); poll(&next, 1, 0) > 0; next = waiting()) {
    Chunk& chunk = chunks_.front();
    const ssize_t written = write(chunk.fd, chunk.text.data(), chunk.text.size());
    if (written < 0 && (errno == EAGAIN || errno == EINTR)) return;
    // A full disk or a lost terminal costs the log, and not the job.
    const size_t done = written < 0 ? chunk.text.size() : written;
    queued_bytes_ -= done;
    chunk.text.erase(0, done);
    if (chunk.text.empty()) chunks_.pop_front();
  }
}

void Console::Queue(int fd, std::string_view text) {
  queued_bytes_ += text.size();
  while (!text.empty()) {
    std::string_view piece = text.substr(0, kMaxChunkBytes);
    // Stdout and stderr may be shared with other programs, so a write ends with a line if it can.
    const size_t last_newline = piece.rfind('\n');
    if (last_newline != std::string_view::npos) piece = piece.substr(0, last_newline + 1);
    chunks_.push_back({fd, std::string(piece)});
    text.remove_prefix(piece.size());
  }
}

void Console::Finish() {
  constexpr std::chrono::seconds kStalledReaderTimeout{1};
  loop().Outlast([this] { return empty() || loop().interruption(); }, Clock::time_point::max());
  loop().Outlast([this] { return empty(); }, Clock::now() + kStalledReaderTimeout);
}

}  // namespace shoal::launch
