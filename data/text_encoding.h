#pragma once

#include <filesystem>
#include <string_view>

#include <shoal/engine/error.h>

namespace shoal {

inline std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

// The start of a file, without its byte-order mark. Throws if the mark is not that of UTF-8.
inline std::string_view AsUtf8(const std::filesystem::path& path, std::string_view text) {
  Require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), path,
          " is UTF-16 or UTF-32; save it as UTF-8, or convert it with iconv -f UTF-16 -t UTF-8");
  return WithoutByteOrderMark(text);
}

}  // namespace shoal
