#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace shoal {

// Removes a cell and its separator from `line`, and returns the cell as it is written. A separator
// does not count within quotes that open the cell. A space as the separator stands for any blank.
std::string_view TakeCell(std::string_view& line, char separator);

// What is between the two marks, if `cell` starts and ends with one.
std::string_view WithoutQuotes(std::string_view cell, char mark = '"');

// Replaces `cells` by those of `line`, without their quotes and padding, and without the empty ones
// at its end. With a space as the separator, a run of blanks counts as one.
void SplitCells(std::string_view line, char separator, std::vector<std::string_view>& cells);

// A number in float32's range with the decimal mark `mark`, '.' or ','. The other may group
// thousands.
std::optional<double> ParseCell(std::string_view cell, char mark);

inline bool IsNumber(std::string_view cell) { return ParseCell(cell, '.') || ParseCell(cell, ','); }

}  // namespace shoal
