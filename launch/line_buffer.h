#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shoal::launch {

// Cuts a stream of bytes into lines.
class LineBuffer {
 public:
  // Room for the commands and variables of all tasks on a host. A longer line is broken.
  static constexpr size_t kMaxLineBytes = 64 << 20;

  void Add(std::string_view text) {
    for (const char c : text) {
      if (c != '\n') unfinished_.push_back(c);
      if (c == '\n' || unfinished_.size() == kMaxLineBytes) {
        lines_.push_back(std::exchange(unfinished_, {}));
      }
    }
  }

  std::vector<std::string> Take() { return std::exchange(lines_, {}); }

 private:
  std::string unfinished_;
  std::vector<std::string> lines_;
};

}  // namespace shoal::launch
