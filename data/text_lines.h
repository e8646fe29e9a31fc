#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include <shoal/engine/error.h>

// What the readers of CSV, of clicks and of image lists share.

namespace shoal {

// Removes a line from `text` and returns it. LF, CR LF and a lone CR each end one.
std::string_view TakeLine(std::string_view& text);

// A line that begins with #, but not with a spreadsheet's error, such as #N/A, #DIV/0! or ####.
bool IsComment(std::string_view line);

// The start of a text, in quotes and with escapes, for a message.
std::string QuoteStart(std::string_view text);

template <class... Parts>
[[noreturn]] void FailAtLine(const std::filesystem::path& path, int64_t line,
                             const Parts&... parts) {
  Fail(path, ", line ", line, ": ", parts...);
}

}  // namespace shoal
