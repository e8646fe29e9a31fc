#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "launch/event_loop.h"

namespace shoal::launch {

// This process's stdout and stderr. Text is queued, and written in order as its reader takes it,
// so that a reader who stalls cannot keep the supervisor from ending a job.
class Console final : private EventLoop::Source {
 public:
  explicit Console(EventLoop& loop) : Source(loop) {}

  // `lines` are whole, and go above the status line.
  void WriteLines(int fd, std::string_view lines);
  // The unfinished last line of a terminal's stderr, such as a progress bar.
  void SetStatus(std::string_view status);

  // While this holds, the caller should leave further output in the pipes that it comes from.
  bool full() const;
  bool empty() const { return chunks_.empty(); }
  // Turns the loop until all is written, or for a moment only once the user has asked to stop.
  void Finish();

 private:
  struct Chunk {
    int fd;
    std::string text;
  };

  void BeforeWait() override;

  // What Flush waits for; poll ignores it if nothing is queued.
  pollfd waiting() const;
  // Writes as much as can be written without blocking.
  void Flush();
  void Queue(int fd, std::string_view text);

  std::deque<Chunk> chunks_;
  size_t queued_bytes_ = 0;
  std::string status_;
};

// Returns to the start of a terminal's line, and blanks it.
constexpr std::string_view kEraseLine = "\r\033[K";

}  // namespace shoal::launch
