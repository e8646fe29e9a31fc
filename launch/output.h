#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "launch/console.h"

namespace shoal::launch {

// Carries one output stream of one process to the console, a whole line at a time.
class Output {
 public:
  // Sees each line, without its newline, and returns whether to show it.
  using Filter = std::function<bool(std::string_view line)>;

  // `target` is STDOUT_FILENO or STDERR_FILENO. With `terminal` the process writes to a terminal
  // of its own, whose unfinished line is the console's status; that suits only one Output.
  Output(Console& console, int target, bool terminal, Filter filter = nullptr)
      : console_(console), target_(target), terminal_(terminal), filter_(std::move(filter)) {}

  void PassOn(std::string_view text);
  // Ends the stream, and with it an unfinished line.
  void Close();
  bool is_open() const { return open_; }

 private:
  Console& console_;
  int target_;
  bool terminal_;
  Filter filter_;
  bool open_ = true;
  std::string unfinished_;
};

}  // namespace shoal::launch
