#include "data/click_dataset.h"

#include <glog/logging.h>

#include <algorithm>
#include <string>

namespace shoal {
namespace {

constexpr int64_t kMaxHeadings = 16;
constexpr int64_t kMaxColumns = 4096;
constexpr int64_t kLinesCheckedAtOnce = 10'000;
constexpr ClickLayout kCriteo = {.numbers = 13, .categories = 26};

std::string Describe(const ClickLayout& layout) {
  if (layout.columns() == 0) return "LibSVM";
  return StrCat("a label, ", layout.numbers, " numbers and ", layout.categories, " categories");
}

}  // namespace

void SkipHeadings(LineFile& lines) {
  std::string buffer;
  int64_t count = 0;
  while (count < std::min(lines.size(), kMaxHeadings) && IsHeading(lines.Read(count, buffer)))
    ++count;
  // So many are no headings, and the first gets its error.
  if (count == kMaxHeadings) return;
  if (count == lines.size()) {
    Fail(lines.path(), " has no samples",
         count > 0 ? ": no line starts with a number as its label" : "");
  }
  // One header has as many cells as a sample. A second such line is a bad sample.
  const std::string first(lines.Read(count, buffer));
  const char separator = FindColumnSeparator(first);
  const int64_t cells = CountCells(first, separator);
  for (int64_t index = 0, headers = 0; index < count && cells > 1; ++index) {
    std::string_view line = lines.Read(index, buffer);
    const bool is_full = CountCells(line, separator) == cells && !line.ends_with(separator);
    if (is_full && ++headers > 1) count = index;
  }
  LOG_IF(INFO, count > 0) << lines.path() << ": passing over " << count
                          << " lines above the samples";
  lines.DropFirst(count);
}

ClickDataset::ClickDataset(const std::filesystem::path& path, const ClickOptions& options)
    : lines_(path), needs_labels_(options.needs_labels) {
  SkipHeadings(lines_);
  std::string buffer;
  try {
    FindColumns(lines_.Read(0, buffer), options);
  } catch (const Error& error) {
    lines_.Reject(0, error.what());
  }
  for (int64_t index = 0; index < std::min(size(), kLinesCheckedAtOnce); ++index) {
    ReadBatch(std::span(&index, 1));
  }
}

void ClickDataset::FindColumns(std::string_view line, const ClickOptions& options) {
  const bool wants_columns =
      options.numbers || options.layout.value_or(ClickLayout()).columns() > 0;
  const char separator = wants_columns || !LooksLikeLibSvm(line) ? FindColumnSeparator(line) : '\0';
  const bool has_columns = separator != '\0';
  const int64_t cells = has_columns ? CountCells(line, separator) : 0;
  bool has_label = true;
  if (options.layout) {
    layout_ = *options.layout;
    // Samples of nothing but categories could not be told from a header.
    has_label = needs_labels_ || layout_.numbers == 0 || cells != layout_.columns();
    const int64_t expected =
        layout_.columns() > 0 && has_label ? layout_.columns() + 1 : layout_.columns();
    Require(cells == expected,
            has_columns ? StrCat("it has ", cells, " columns") : "it is not in columns",
            ", but the model takes ", Describe(layout_));
  } else if (has_columns) {
    Require(cells <= kMaxColumns, "it has ", cells, " columns; the limit is ", kMaxColumns);
    Require(options.numbers || cells == 1 + kCriteo.columns(), "it has ", cells,
            " columns, counting empty ones, and not Criteo's 40; say with --num-dense how many "
            "after the label are numbers");
    layout_.numbers = options.numbers.value_or(kCriteo.numbers);
    layout_.categories = cells - 1 - layout_.numbers;
    Require(layout_.categories >= 0, "it has ", cells, " columns, too few for a label and ",
            layout_.numbers, " numbers");
  } else {
    Require(!options.numbers, "it is not in columns, so --num-dense does not apply");
  }
  if (has_columns) columns_ = {separator, has_label, layout_.numbers, layout_.categories};
}

ClickBatch ClickDataset::ReadBatch(std::span<const int64_t> indices) const {
  ClickBatch batch;
  std::string buffer;
  for (const int64_t index : indices) {
    const std::string_view line = lines_.Read(index, buffer);
    try {
      const std::optional<float> label = columns_ ? ParseColumnsLine(line, *columns_, batch.samples)
                                                  : ParseLibSvmLine(line, batch.samples);
      Require(!needs_labels_ || label, "it has no label");
      Require(!needs_labels_ || label == 1 || label == 0 || label == -1, "the label is ",
              label.value_or(0), "; expected 1 for a click, and 0 or -1 for none");
      batch.labels.push_back(label == 1 ? 1 : 0);
    } catch (const Error& error) {
      lines_.Reject(index, error.what());
    }
  }
  return batch;
}

void ClickDataset::Read(int64_t index, std::span<float> /*values*/, std::span<float> labels) const {
  labels[0] = ReadBatch(std::span(&index, 1)).labels[0];
}

}  // namespace shoal
