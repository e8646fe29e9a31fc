#include "engine/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <utility>

namespace shoal {
namespace {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string SuggestName(std::string_view unknown, const std::vector<std::string>& known) {
  constexpr size_t kLongestCompared = 64;
  constexpr size_t kMostListed = 16;
  if (known.empty()) return "there are none";

  const std::string wanted = ToLower(unknown.substr(0, kLongestCompared));
  const std::string* nearest = nullptr;
  size_t best = wanted.size() / 3 + 2;
  for (const std::string& name : known) {
    const size_t distance = EditDistance(wanted, ToLower(name));
    if (distance < best) {
      best = distance;
      nearest = &name;
    }
  }
  if (nearest != nullptr) return fmt::format("did you mean '{}'?", *nearest);

  const auto listed = static_cast<ptrdiff_t>(std::min(known.size(), kMostListed));
  return fmt::format("expected one of {}{}", fmt::join(known.begin(), known.begin() + listed, ", "),
                     known.size() > kMostListed ? ", ..." : "");
}

}  // namespace shoal
