#include "data/csv_cells.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "engine/text.h"

namespace shoal {
namespace {

constexpr size_t kMaxNumberBytes = 512;

bool IsBlank(char c) { return c == ' ' || c == '\t'; }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }

std::string_view WithoutPadding(std::string_view cell) {
  while (!cell.empty() && IsBlank(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && IsBlank(cell.back())) cell.remove_suffix(1);
  return cell;
}

std::string_view Unquoted(std::string_view cell) {
  cell = WithoutPadding(cell);
  return WithoutPadding(WithoutQuotes(cell, cell.starts_with('\'') ? '\'' : '"'));
}

std::optional<double> ParsePlain(std::string_view text) {
  const std::optional<double> value = ParseNumber<double>(text);
  if (!value || !(std::abs(*value) <= std::numeric_limits<float>::max())) return std::nullopt;
  return value;
}

// Such as 1,234,567: one to three digits, and then threes.
bool IsGrouped(std::string_view digits, char group) {
  if (digits.size() % 4 == 0 || digits.front() == '0') return false;
  for (size_t i = 0; i < digits.size(); ++i) {
    if ((digits.size() - i) % 4 == 0 ? digits[i] != group : !IsDigit(digits[i])) return false;
  }
  return true;
}

}  // namespace

std::string_view TakeCell(std::string_view& line, char separator) {
  const auto separates = [separator](char c) {
    return separator == ' ' ? IsBlank(c) : c == separator;
  };
  size_t end = 0;
  while (end < line.size() && IsBlank(line[end]) && !separates(line[end])) ++end;
  // A doubled quote closes the quotes and opens them again.
  while (end < line.size() && line[end] == '"') {
    const size_t closing = line.find('"', end + 1);
    if (closing == line.npos) break;
    end = closing + 1;
  }
  while (end < line.size() && !separates(line[end])) ++end;
  const std::string_view cell = line.substr(0, end);
  line.remove_prefix(std::min(end + 1, line.size()));
  return cell;
}

std::string_view WithoutQuotes(std::string_view cell, char mark) {
  const bool quoted = cell.size() >= 2 && cell.front() == mark && cell.back() == mark;
  return quoted ? cell.substr(1, cell.size() - 2) : cell;
}

void SplitCells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  while (!line.empty()) {
    const std::string_view cell = TakeCell(line, separator);
    if (separator != ' ' || !cell.empty()) cells.push_back(Unquoted(cell));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

std::optional<double> ParseCell(std::string_view cell, char mark) {
  if (cell.empty() || cell.size() > kMaxNumberBytes) return std::nullopt;
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  // Most cells are pixels, counts or classes.
  if (cell.size() <= 9 && std::ranges::all_of(cell, IsDigit)) return ParseNumber<int>(cell);
  if (mark == '.' && cell.find(',') == std::string_view::npos) return ParsePlain(cell);

  const char group = mark == '.' ? ',' : '.';
  if (const size_t last_group = cell.rfind(group); last_group != std::string_view::npos) {
    const size_t sign = cell.starts_with('-') ? 1 : 0;
    const size_t point = std::min(cell.find(mark), cell.size());
    if (last_group > point || !IsGrouped(cell.substr(sign, point - sign), group)) {
      return std::nullopt;
    }
  }
  std::string plain(cell);
  std::erase(plain, group);
  std::ranges::replace(plain, mark, '.');
  return ParsePlain(plain);
}

}  // namespace shoal
