#include "data/csv_layout.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "data/csv_cells.h"
#include "data/text_encoding.h"
#include "data/text_lines.h"
#include "engine/text.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using Cells = std::span<const std::string_view>;

// A comma may be a decimal mark and a space may be padding, so they are tried last.
constexpr std::string_view kSeparators = "\t;|, ";
constexpr size_t kMaxLinesAboveNumbers = 100;
constexpr size_t kMaxLineBytes = size_t{16} << 20U;

struct Line {
  int64_t number = 0;
  std::string_view text;
};

std::vector<std::string_view> CellsOf(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  SplitCells(line, separator, cells);
  return cells;
}

size_t CountLeadingEmpties(Cells cells) {
  return std::ranges::find_if(cells, [](auto cell) { return !cell.empty(); }) - cells.begin();
}

size_t CountNumbers(Cells cells) { return std::ranges::count_if(cells, IsNumber); }

void RequirePlainText(const fs::path& path, std::string_view text) {
  Require(!text.starts_with("PK\x03\x04"), path,
          " is a zip archive, such as .xlsx or .npz; expected CSV, .npy or idx");
  Require(
      text.substr(0, 4096).find('\0') == std::string_view::npos, path,
      " is binary or UTF-16; expected CSV in UTF-8, .npy or idx, or for images a .lst or a .rec");
}

// The separator with which the line holds numbers and nothing else.
std::optional<char> SeparatorOfNumbers(std::string_view line) {
  for (const char separator : kSeparators) {
    if (Trim(line).find(separator) == std::string_view::npos) continue;
    const std::vector<std::string_view> cells = CellsOf(line, separator);
    const size_t filled = cells.size() - CountLeadingEmpties(cells);
    if (filled > 0 && CountNumbers(cells) == filled) return separator;
  }
  const std::vector<std::string_view> cells = CellsOf(line, ',');
  return cells.size() == 1 && IsNumber(cells[0]) ? std::optional(',') : std::nullopt;
}

// Whether the numbers count up, as pandas' names for columns do: label,0,1,2.
bool CountsColumns(Cells cells) {
  std::vector<int64_t> numbers;
  for (const std::string_view cell : cells) {
    if (!IsNumber(cell)) continue;
    const std::optional<int> number = ParseNumber<int>(cell);
    if (!number || (!numbers.empty() && *number != numbers.back() + 1)) return false;
    numbers.push_back(*number);
  }
  return numbers.size() >= 3;
}

void RejectFirstNonNumber(const fs::path& path, const Line& line, Cells cells) {
  for (size_t i = CountLeadingEmpties(cells); i < cells.size(); ++i) {
    if (!IsNumber(cells[i])) RejectCell(path, line.number, i, cells[i]);
  }
}

// Blames the line that comes closest to a row of numbers.
[[noreturn]] void RejectWithoutNumbers(const fs::path& path, const std::vector<Line>& lines) {
  Line closest;
  std::vector<std::string_view> best;
  size_t most = 0;
  for (const Line& line : lines) {
    for (const char separator : kSeparators) {
      std::vector<std::string_view> cells = CellsOf(line.text, separator);
      const size_t numbers = CountNumbers(cells);
      if (numbers <= most || IsComment(line.text) || CountsColumns(cells)) continue;
      std::tie(closest, best, most) = std::tuple(line, std::move(cells), numbers);
    }
  }
  RejectFirstNonNumber(path, closest, best);
  Fail(
      path, " has no row of numbers",
      lines.size() < kMaxLinesAboveNumbers ? "" : StrCat(" in its first ", lines.size(), " lines"));
}

bool IsMissingValue(std::string_view cell) {
  constexpr std::array kWords = {"na", "n/a", "nan", "-nan", "inf", "-inf", "null", "none", "?"};
  return (cell.starts_with('#') && !IsComment(cell)) ||
         std::ranges::count(kWords, ToLower(cell)) > 0;
}

// Whether a line that holds more than numbers is still a sample, and no title or header.
bool IsDamagedSample(Cells cells, const CsvLayout& layout) {
  const size_t numbers = CountNumbers(cells) + std::ranges::count_if(cells, IsMissingValue);
  if (numbers == 0 || CountsColumns(cells)) return false;
  return 2 * numbers >= layout.columns ||
         (!layout.names.empty() && cells.size() == layout.margin + layout.columns &&
          CountNumbers(cells) > 0 && std::ranges::none_of(cells, IsLabelName));
}

// Takes the line as the header if it has a name for each column.
void ReadHeader(const fs::path& path, const Line& line, CsvLayout& layout) {
  // NumPy's savetxt puts # before a header.
  const std::string_view text =
      line.text.substr(IsComment(line.text) ? line.text.find('#') + 1 : 0);
  const std::vector<std::string_view> cells = CellsOf(text, layout.separator);
  if (!IsComment(line.text) && IsDamagedSample(cells, layout))
    RejectFirstNonNumber(path, line, cells);
  const size_t width = layout.margin + layout.columns;
  const bool names_label = std::ranges::any_of(cells, IsLabelName);
  if (cells.size() != width) {
    if (!names_label || IsComment(line.text) || layout.separator == ' ') return;
    FailAtLine(path, line.number, "the header has ", cells.size(), " names, but line ",
               layout.first_line, " has ", width, " values",
               cells.size() > width ? "; no cell may be empty" : "");
  }
  // Of a header and a row of units, the header is the one that names the label.
  if (!names_label && std::ranges::any_of(layout.names, IsLabelName)) return;
  layout.header = line.text;
  layout.names.assign(cells.begin() + static_cast<ptrdiff_t>(layout.margin), cells.end());
}

// pandas and R save the numbers of the rows in a first column that has no name.
void PassOverRowNumbers(CsvLayout& layout) {
  if (layout.names.size() < 2 || !(layout.names[0].empty() || layout.names[0] == "Unnamed: 0")) {
    return;
  }
  layout.names.erase(layout.names.begin());
  layout.numbered = true;
  ++layout.margin;
  --layout.columns;
}

// A row 0,1,2,3 is a sample only where the next goes on counting.
void RejectCountingRow(const fs::path& path, const CsvLayout& layout) {
  std::string_view rest = layout.body;
  const std::vector<std::string_view> first = CellsOf(TakeLine(rest), layout.separator);
  if (first.size() < 4 || first[0] != "0" || !CountsColumns(first)) return;
  const std::vector<std::string_view> second = CellsOf(TakeLine(rest), layout.separator);
  if (second.empty() || CountsColumns(second)) return;
  FailAtLine(
      path, layout.first_line,
      "0,1,2,... may be a sample or the header that pandas writes; delete the line, or if it "
      "is a sample, put a header above it");
}

CsvLayout LayoutBelow(const fs::path& path, const std::vector<Line>& above, CsvLayout layout) {
  std::string_view body = layout.body;
  const std::vector<std::string_view> cells = CellsOf(TakeLine(body), layout.separator);
  layout.margin = CountLeadingEmpties(cells);
  layout.columns = cells.size() - layout.margin;
  for (const Line& line : above) ReadHeader(path, line, layout);
  PassOverRowNumbers(layout);
  if (layout.names.empty()) RejectCountingRow(path, layout);
  return layout;
}

// The header ,0,1,2 that pandas writes above numbered rows holds nothing but numbers.
bool IsCountingHeader(std::string_view line, char separator) {
  const std::vector<std::string_view> cells = CellsOf(line, separator);
  return CountLeadingEmpties(cells) == 1 && cells[1] == "0" && CountsColumns(cells);
}

}  // namespace

CsvLayout FindCsvLayout(const fs::path& path, std::string_view text) {
  text = AsUtf8(path, text);
  RequirePlainText(path, text);
  if (text.ends_with('\x1A')) text.remove_suffix(1);  // DOS's end of file.
  std::vector<Line> above;
  for (int64_t number = 1; !text.empty() && above.size() < kMaxLinesAboveNumbers; ++number) {
    const std::string_view body = text;
    const std::string_view line = TakeLine(text);
    RequireSaneLength(path, number, line);
    if (line.find_first_not_of("\t;|, \"") == std::string_view::npos) continue;
    const std::optional<char> separator = SeparatorOfNumbers(line);
    if (separator && !IsCountingHeader(line, *separator)) {
      return LayoutBelow(path, above,
                         {.separator = *separator, .body = body, .first_line = number});
    }
    above.push_back({number, line});
  }
  RejectWithoutNumbers(path, above);
}

void RequireSaneLength(const fs::path& path, int64_t number, std::string_view line) {
  if (line.size() <= kMaxLineBytes) return;
  FailAtLine(path, number, "it is longer than the limit of ", FormatBytes(kMaxLineBytes));
}

bool IsLabelName(std::string_view name) {
  if (name.size() > 6) return false;
  const std::string lower = ToLower(name);
  return lower == "label" || lower == "labels" || lower == "class" || lower == "target";
}

std::string QuoteCell(std::string_view cell) {
  constexpr size_t kShownBytes = 40;
  std::string shown(cell.substr(0, kShownBytes));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return StrCat("'", shown, cell.size() > kShownBytes ? "...'" : "'");
}

void RejectCell(const fs::path& path, int64_t line, size_t column, std::string_view cell) {
  if (cell.empty()) FailAtLine(path, line, "column ", column + 1, " is empty; expected a number");
  FailAtLine(path, line, "column ", column + 1, " holds ", QuoteCell(cell),
             "; expected a finite number");
}

}  // namespace shoal
