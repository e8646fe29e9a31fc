#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// One line of LibSVM, or of columns as Criteo has them. Errors do not name the line.
namespace shoal {

// Samples with a list of ids each, one after another.
struct SparseSamples {
  int64_t size() const { return std::ssize(offsets) - 1; }

  std::vector<uint64_t> ids;
  std::vector<float> values;  // One for each id.
  std::vector<int64_t> offsets = {0};
};

// Appends the sample in "LABEL qid:N ID:VALUE ... # comment", and returns its label if it has one.
std::optional<float> ParseLibSvmLine(std::string_view line, SparseSamples& samples);

// A label, then numbers, then categories.
struct ClickColumns {
  int64_t count() const { return (has_label ? 1 : 0) + numbers + categories; }

  char separator = '\t';
  bool has_label = true;
  int64_t numbers = 0;
  int64_t categories = 0;
};

// Appends a sample with an id for each column. A number x has its place among the numbers as its
// id, and as its value log(1 + |x|) with its sign; an empty cell is 0. A category, empty too, has a
// hash of its text and its place as its id, and the value 1.
std::optional<float> ParseColumnsLine(std::string_view line, const ClickColumns& columns,
                                      SparseSamples& samples);

bool LooksLikeLibSvm(std::string_view line);
// Zero if there is none.
char FindColumnSeparator(std::string_view line);
int64_t CountCells(std::string_view line, char separator);
// Whether it is a title or the columns' names, which no sample could be mistaken for.
bool IsHeading(std::string_view line);

}  // namespace shoal
