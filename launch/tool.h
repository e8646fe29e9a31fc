#pragma once

#include <csignal>
#include <optional>
#include <string>

#include "launch/event_loop.h"
#include "launch/line_buffer.h"
#include "launch/task.h"

namespace shoal::launch {

// A program that the launcher runs for its own ends, such as ssh, and talks to in lines.
class Tool final : private EventLoop::Source {
 public:
  // Throws UsageError if it cannot be run. It gets the signal if this process dies.
  Tool(EventLoop& loop, const Words& command, int orphan_signal = SIGTERM);

  // These queue, and never block.
  void Write(std::string_view text) { unwritten_ += text; }
  void CloseInput() { closing_ = true; }

  // The whole lines that have come on its stdout since the last call.
  Words TakeLines() { return output_.Take(); }
  uint64_t received_bytes() const { return received_bytes_; }

  bool has_ended() const { return wait_status_.has_value(); }
  bool has_succeeded() const { return wait_status_ == 0; }
  // "ssh exited with status 255: " and the gist of its stderr.
  std::string DescribeEnd() const;

 private:
  void BeforeWait() override;
  void OnChildExit(pid_t pid, int wait_status) override;

  void WriteSome();
  bool Read(Fd& stream);

  std::string name_;
  pid_t pid_ = 0;
  Fd input_;
  Fd output_reader_;
  Fd error_reader_;
  std::string unwritten_;
  bool closing_ = false;
  LineBuffer output_;
  uint64_t received_bytes_ = 0;
  std::string errors_;
  std::optional<int> wait_status_;
};

}  // namespace shoal::launch
