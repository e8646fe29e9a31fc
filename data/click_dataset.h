#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "data/click_lines.h"
#include "data/dataset.h"
#include "data/line_file.h"

namespace shoal {

// What a click model's samples consist of. With no columns they are LibSVM.
struct ClickLayout {
  int64_t columns() const { return numbers + categories; }

  int64_t numbers = 0;
  int64_t categories = 0;
};

struct ClickOptions {
  std::optional<int64_t> numbers;     // How many columns; by default 13 of Criteo's 40.
  std::optional<ClickLayout> layout;  // That the file must have.
  bool needs_labels = true;           // Otherwise they may be missing, and are not checked.
};

struct ClickBatch {
  SparseSamples samples;
  std::vector<float> labels;  // 0 or 1.
};

// A file of LibSVM or of columns, told apart by its first sample. Lines are parsed as they are
// read, and the first ten thousand at once.
class ClickDataset final : public Dataset {
 public:
  ClickDataset(const std::filesystem::path& path, const ClickOptions& options);

  const ClickLayout& layout() const { return layout_; }
  ClickBatch ReadBatch(std::span<const int64_t> indices) const;

  int64_t size() const override { return lines_.size(); }
  bool has_ids() const override { return true; }
  // As a plain Dataset it has only its labels.
  Shape sample_shape() const override { return {0}; }
  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override;
  void RequireLabelsBelow(int64_t /*num_classes*/) const override {}

 private:
  void FindColumns(std::string_view line, const ClickOptions& options);

  LineFile lines_;
  bool needs_labels_;
  ClickLayout layout_;
  std::optional<ClickColumns> columns_;
};

// Drops a title and a header above the samples, and throws if there is no sample.
void SkipHeadings(LineFile& lines);

}  // namespace shoal
