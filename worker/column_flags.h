#pragma once

#include <optional>
#include <string>

#include "data/dataset.h"

namespace shoal {

struct TrainOptions;

// The flags for .npy, idx and CSV files, by their names.
struct ColumnFlags {
  std::string label_column;
  std::optional<double> data_scale;
};

// By the ending .csv or .tsv, in any case.
bool HasCsvName(const std::string& path);

// Throws UsageError unless they suit the rest of the options.
void CheckColumnFlags(const TrainOptions& options);

// --data-train and --data-val, with their labels.
TrainingData OpenColumns(const TrainOptions& options);

}  // namespace shoal
