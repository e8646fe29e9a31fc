#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// How a CSV file of numbers is written, as its first lines show.
struct CsvLayout {
  char separator = ',';
  std::string_view body;    // From the first row of numbers on.
  int64_t first_line = 0;   // That row's, counting from 1.
  size_t margin = 0;        // Cells to the left of the values: empty ones, or unnamed row numbers.
  bool numbered = false;    // Whether the margin's last cell is such a number.
  size_t columns = 0;       // Of values.
  std::string_view header;  // The whole line; empty if there is none.
  std::vector<std::string> names;  // One for each column, or none.
};

// Finds the separator, and passes over a title and a header. The result refers to `text`. Throws
// if there are no numbers, or if a line above them could be a damaged row.
CsvLayout FindCsvLayout(const std::filesystem::path& path, std::string_view text);

void RequireSaneLength(const std::filesystem::path& path, int64_t number, std::string_view line);

// Whether a header that has this name calls the column the label.
bool IsLabelName(std::string_view name);

// A cell in quotes for a message: cut short, and without control characters.
std::string QuoteCell(std::string_view cell);

[[noreturn]] void RejectCell(const std::filesystem::path& path, int64_t line, size_t column,
                             std::string_view cell);

}  // namespace shoal
