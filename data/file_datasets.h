#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "data/dataset.h"
#include "data/table.h"

namespace shoal {

struct TableOptions {
  // A table of shape (N,) or (N, 1). Without it, a column of the samples' table holds the labels.
  std::filesystem::path labels;
  // A name in the header, a number from 1, or "last". By default, the column that is called label,
  // class or target, or else the first.
  std::string label_column;
  // Multiplies the values. By default 1, and for idx images 1/255.
  std::optional<double> scale;
};

// What those two options come to. The column counts from 0, in a table of two axes.
int64_t FindLabelColumn(const Table& table, const std::string& wanted);
float ScaleOf(const Table& table, std::optional<double> wanted);

std::shared_ptr<const Dataset> OpenTableDataset(const std::shared_ptr<const Table>& samples,
                                                const TableOptions& options);

}  // namespace shoal
