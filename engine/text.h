#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);

// Empty unless all of `text` is one number that T can hold.
template <class T>
std::optional<T> ParseNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// "512 B", "1.5 MiB".
std::string FormatBytes(int64_t bytes);

// The end of a message about an unknown name: "did you mean 'x'?" if one of `known` is close,
// and otherwise a list of them.
std::string SuggestName(std::string_view unknown, const std::vector<std::string>& known);

}  // namespace shoal
