#include "data/text_lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/text.h"

namespace shoal {

std::string_view TakeLine(std::string_view& text) {
  const size_t end =
      std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

bool IsComment(std::string_view line) {
  line = Trim(line);
  const auto shouts = [](char c) { return (c >= 'A' && c <= 'Z') || c == '/' || c == '#'; };
  return line.starts_with('#') && !(line.size() > 2 && shouts(line[1]) && shouts(line[2]));
}

std::string QuoteStart(std::string_view text) { return fmt::format("{:?}", text.substr(0, 80)); }

}  // namespace shoal
