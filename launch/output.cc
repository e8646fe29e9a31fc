#include "launch/output.h"

#include <algorithm>

namespace shoal::launch {
namespace {

// A longer line is broken.
constexpr size_t kMaxLineBytes = 1 << 20;

// A terminal's line without what a carriage return has let later text overwrite.
std::string_view Visible(std::string_view line) {
  const size_t start = line.rfind('\r', line.find_last_not_of('\r'));
  if (start == std::string_view::npos) return line;
  line.remove_prefix(start);
  return line.substr(line.starts_with(kEraseLine) ? kEraseLine.size() : 1);
}

}  // namespace

void Output::Close() {
  if (!unfinished_.empty()) PassOn("\n");
  open_ = false;
}

void Output::PassOn(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    unfinished_ += text.substr(0, end);
    if (terminal_) unfinished_ = std::string(Visible(unfinished_));
    if (end < text.size() || unfinished_.size() > kMaxLineBytes) {
      if (!filter_ || filter_(unfinished_)) lines.append(unfinished_).push_back('\n');
      unfinished_.clear();
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  if (terminal_) console_.SetStatus(unfinished_);
  console_.WriteLines(target_, lines);
}

}  // namespace shoal::launch
