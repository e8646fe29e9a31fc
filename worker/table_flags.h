#pragma once

#include <optional>
#include <string>

#include "data/dataset.h"

namespace shoal {

struct TrainOptions;

// The flags for .npy, idx and CSV files, by their names.
struct TableFlags {
  std::string label_column;
  std::optional<double> data_scale;
};

// By the ending .csv or .tsv, in any case.
bool HasCsvName(const std::string& path);

// Throws UsageError unless they suit the rest of the options.
void CheckTableFlags(const TrainOptions& options);

// --data-train and --data-val, with their labels.
TrainingData OpenTables(const TrainOptions& options);

}  // namespace shoal
