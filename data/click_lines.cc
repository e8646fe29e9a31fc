#include "data/click_lines.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string>
#include <utility>

#include <shoal/engine/error.h>

#include "data/csv_cells.h"
#include "data/text_lines.h"
#include "engine/text.h"

namespace shoal {
namespace {

bool IsGap(char c) { return c == ' ' || c == '\t' || c == ',' || c == ';'; }

// Takes it off the front. Empty at the end, or at a comment.
std::string_view TakeWord(std::string_view& line) {
  const auto* begin = std::ranges::find_if_not(line, IsGap);
  const auto* end = std::find_if(begin, line.end(), [](char c) { return IsGap(c) || c == '#'; });
  line = {end, line.end()};
  return {begin, end};
}

// Padding within quotes stays, as a part of a category's text.
std::string_view TakeText(std::string_view& line, char separator) {
  return WithoutQuotes(Trim(TakeCell(line, separator)));
}

std::optional<float> ParseValue(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto value = static_cast<float>(ParseNumber<double>(text).value_or(NAN));
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

float ReadLabel(std::string_view text) {
  const std::optional<float> label = ParseValue(text);
  if (!label) Fail("the label is ", QuoteStart(text), "; expected a number");
  return *label;
}

float ReadNumber(std::string_view cell, const ClickColumns& columns, int64_t place) {
  if (cell.empty()) return 0;
  std::optional<float> number = ParseValue(cell);
  if (!number && columns.separator == ';') {
    std::string text(cell);
    std::ranges::replace(text, ',', '.');
    number = ParseValue(text);
  }
  if (!number) {
    Fail("column ", place + (columns.has_label ? 2 : 1), " is ", QuoteStart(cell),
         "; expected a number or nothing, since the first ", columns.numbers,
         " after the label are numbers");
  }
  return std::copysign(std::log1p(std::abs(*number)), *number);
}

bool IsQuery(std::string_view word) {
  return word.size() > 4 && ToLower(word.substr(0, 4)) == "qid:";
}

bool IsFeature(std::string_view word) {
  return IsQuery(word) ||
         (word.find(':') != word.npos && std::isdigit(static_cast<uint8_t>(word[0])) != 0);
}

}  // namespace

std::optional<float> ParseLibSvmLine(std::string_view line, SparseSamples& samples) {
  std::optional<float> label;
  std::string_view word = TakeWord(line);
  if (word.find(':') == word.npos) label = ReadLabel(std::exchange(word, TakeWord(line)));
  if (IsQuery(word)) word = TakeWord(line);
  for (; !word.empty(); word = TakeWord(line)) {
    const size_t colon = word.find(':');
    const std::optional<uint64_t> id = ParseNumber<uint64_t>(word.substr(0, colon));
    const float value = ParseValue(colon == word.npos ? "" : word.substr(colon + 1)).value_or(NAN);
    if (!id || std::isnan(value)) {
      Fail("it has ", QuoteStart(word), "; expected ID:VALUE, with a whole id from 0 to 2^64 - 1 ",
           "and a finite value, such as 12:0.5");
    }
    samples.ids.push_back(*id);
    samples.values.push_back(value);
  }
  samples.offsets.push_back(std::ssize(samples.ids));
  return label;
}

std::optional<float> ParseColumnsLine(std::string_view line, const ClickColumns& columns,
                                      SparseSamples& samples) {
  const int64_t cells = CountCells(line, columns.separator);
  Require(cells == columns.count(), "it has ", cells, " columns; expected ", columns.count());
  std::optional<float> label;
  if (columns.has_label) label = ReadLabel(TakeText(line, columns.separator));
  for (int64_t place = 0; place < columns.numbers; ++place) {
    samples.ids.push_back(place);
    samples.values.push_back(ReadNumber(TakeText(line, columns.separator), columns, place));
  }
  for (int64_t place = 0; place < columns.categories; ++place) {
    const std::string_view text = TakeText(line, columns.separator);
    samples.ids.push_back(XXH3_64bits_withSeed(text.data(), text.size(), place));
    samples.values.push_back(1);
  }
  samples.offsets.push_back(std::ssize(samples.ids));
  return label;
}

bool LooksLikeLibSvm(std::string_view line) {
  const bool starts_with_feature = IsFeature(TakeWord(line));
  const std::string_view second = TakeWord(line);
  return starts_with_feature || second.empty() || IsFeature(second);
}

char FindColumnSeparator(std::string_view line) {
  for (const char separator : {'\t', ';', ',', '|'}) {
    if (line.find(separator) != line.npos) return separator;
  }
  return '\0';
}

int64_t CountCells(std::string_view line, char separator) {
  if (line.find('"') == line.npos) return 1 + std::ranges::count(line, separator);
  int64_t count = line.ends_with(separator) ? 1 : 0;
  for (; !line.empty(); ++count) TakeCell(line, separator);
  return count;
}

bool IsHeading(std::string_view line) {
  const size_t first = line.find_first_not_of(" \"");
  if (first == line.npos ||
      std::string_view("0123456789+-.#\t,;|").find(line[first]) != line.npos) {
    return false;
  }
  // A sample whose label is wrong has many numbers, or ids with values.
  const bool has_cells = FindColumnSeparator(line) != '\0';
  int64_t words = 0;
  int64_t numbers = 0;
  for (std::string_view word = TakeWord(line); !word.empty(); word = TakeWord(line), ++words) {
    if (IsFeature(word)) return false;
    numbers += ParseValue(word) ? 1 : 0;
  }
  return !has_cells || (numbers <= 2 && 2 * numbers < words);
}

}  // namespace shoal
