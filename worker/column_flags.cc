#include "worker/column_flags.h"

#include <algorithm>

#include "data/csv_layout.h"
#include "data/file_datasets.h"
#include "engine/text.h"
#include "worker/train.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

void RequireSameColumns(const Table& train, const Table& validation) {
  const std::vector<std::string> ours = train.column_names();
  const std::vector<std::string> theirs = validation.column_names();
  for (size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    if (ToLower(ours[i]) == ToLower(theirs[i])) continue;
    Fail("column ", i + 1, " is ", QuoteCell(ours[i]), " in ", train.path(), " but ",
         QuoteCell(theirs[i]), " in ", validation.path(), "; give both the same columns");
  }
}

// Whether the labels are in a file of their own or in a column.
void CheckLabels(std::string_view data_flag, const std::string& data, std::string_view label_flag,
                 const std::string& labels, const ColumnFlags& flags) {
  RequireUsage(labels.empty() || !data.empty(), label_flag, " goes with ", data_flag);
  RequireUsage(labels.empty() || flags.label_column.empty(), "give ", label_flag,
               " or --label-column, not both");
  RequireUsage(data.empty() || !labels.empty() || !flags.label_column.empty() || HasCsvName(data),
               data_flag, " needs the samples' classes: give their file as ", label_flag,
               ", or their column as --label-column; for text, use --network lstm or gpt, and for "
               "LibSVM linear or fm");
}

}  // namespace

bool HasCsvName(const std::string& path) {
  const std::string ending = ToLower(std::filesystem::path(path).extension().string());
  return ending == ".csv" || ending == ".tsv";
}

void CheckColumnFlags(const TrainOptions& options) {
  const ColumnFlags& flags = options.columns;
  const bool applies = DataKindOf(options) == DataKind::kColumns;
  if (!applies || options.data_train.empty()) {
    RequireUsage(flags.label_column.empty() && !flags.data_scale,
                 flags.data_scale ? "--data-scale" : "--label-column",
                 " is only for --data-train with a CSV, .npy or idx file");
  }
  if (!applies) return;
  CheckLabels("--data-train", options.data_train, "--label-train", options.label_train, flags);
  CheckLabels("--data-val", options.data_val, "--label-val", options.label_val, flags);
}

TrainingData OpenColumns(const TrainOptions& options) {
  TableOptions settings{.labels = options.label_train,
                        .label_column = options.columns.label_column,
                        .scale = options.columns.data_scale};
  const std::shared_ptr<const Table> train = OpenTable(options.data_train);
  TrainingData data{.train = OpenTableDataset(train, settings)};
  if (options.data_val.empty()) return data;

  const std::shared_ptr<const Table> validation = OpenTable(options.data_val);
  if (options.label_train.empty() == options.label_val.empty()) {
    RequireSameColumns(*train, *validation);
  }
  settings.labels = options.label_val;
  // A file without a header has its label where the training file has.
  if (options.label_val.empty() && options.label_train.empty() &&
      validation->column_names().empty()) {
    settings.label_column = StrCat(FindLabelColumn(*train, settings.label_column) + 1);
  }
  data.validation = OpenTableDataset(validation, settings);
  return data;
}

}  // namespace shoal
