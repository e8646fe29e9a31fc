#include "data/file_datasets.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

#include "data/csv_layout.h"
#include "engine/text.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDebianFolder = "/usr/share/datasets/fashion-mnist";

std::byte* BytesOf(std::span<float> values) { return std::as_writable_bytes(values).data(); }

class TableDataset final : public Dataset {
 public:
  // `remedy` says what to check if a label is out of range.
  TableDataset(std::shared_ptr<const Table> samples, std::shared_ptr<const Table> labels,
               std::optional<double> scale, std::string remedy)
      : samples_(std::move(samples)),
        label_table_(std::move(labels)),
        scale_(ScaleOf(*samples_, scale)),
        remedy_(std::move(remedy)) {
    const fs::path& path = samples_->path();
    const int64_t rows = samples_->rows();
    const Shape shape = label_table_->shape();
    Require(samples_->shape().size() > 0, path, " has shape ", samples_->shape(),
            " and so holds no samples");
    Require(rows <= kMaxSamples, path, " has ", rows, " samples; the limit is ", kMaxSamples);
    Require(shape[0] == rows, label_table_->path(), " has ", shape[0], " labels, but ", path,
            " has ", rows, " samples");
    Require(shape.size() == rows, label_table_->path(), " has shape ", shape,
            "; expected one class number for each sample, so take the argmax of one-hot labels");
    labels_.resize(rows);
    for (int64_t row = 0; row < rows; ++row) {
      label_table_->ReadRow(row, DType::kFloat32, BytesOf({&labels_[row], 1}));
    }
  }

  int64_t size() const override { return std::ssize(labels_); }

  Shape sample_shape() const override {
    const Shape shape = samples_->row_shape();
    return samples_->holds_pixels() && shape.ndim() == 2 ? Shape{1, shape[0], shape[1]} : shape;
  }

  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override {
    samples_->ReadRow(index, DType::kFloat32, BytesOf(values));
    if (!samples_->holds_pixels()) RequireFinite(index, values);
    if (scale_ != 1) {
      for (float& value : values) value *= scale_;
    }
    labels[0] = labels_[index];
  }

  void RequireLabelsBelow(int64_t num_classes) const override {
    for (int64_t row = 0; row < size(); ++row) {
      const float label = labels_[row];
      if (IsClass(label, num_classes)) continue;
      Fail(label_table_->path(), ", ", label_table_->Locate(row), ": the label is ", label,
           ", but the network has ", num_classes, " classes; expected a whole number from 0 to ",
           num_classes - 1, ", so check ", remedy_, " and --num-classes");
    }
  }

 private:
  // A CSV file was checked as it was opened, but the binary formats are not read until now.
  void RequireFinite(int64_t row, std::span<const float> values) const {
    int strays = 0;  // Without an early exit, the loop is vectorised.
    for (const float value : values) strays |= std::isfinite(value) ? 0 : 1;
    if (strays == 0) return;
    const float stray = *std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
    Fail(samples_->path(), ", ", samples_->Locate(row), ": it holds ", stray,
         "; expected finite numbers in the range of float32");
  }

  std::shared_ptr<const Table> samples_;
  std::shared_ptr<const Table> label_table_;
  float scale_;
  std::string remedy_;
  std::vector<float> labels_;
};

fs::path FindIdxFile(const fs::path& folder, const std::string& name) {
  for (const fs::path& path : {folder / name, folder / (name + ".gz")}) {
    std::error_code unreadable;
    if (fs::exists(path, unreadable)) return path;
  }
  Fail("Fashion-MNIST: ", folder, " has no ", name, " or ", name,
       ".gz; run 'sudo apt-get install dataset-fashion-mnist', or give --data-dir the folder of "
       "its four files");
}

std::shared_ptr<const Dataset> OpenIdxDataset(const fs::path& folder, const std::string& part) {
  const fs::path images = FindIdxFile(folder, part + "-images-idx3-ubyte");
  return OpenTableDataset(OpenTable(images),
                          {.labels = FindIdxFile(folder, part + "-labels-idx1-ubyte")});
}

}  // namespace

int64_t FindLabelColumn(const Table& table, const std::string& wanted) {
  const std::vector<std::string> names = table.column_names();
  const int64_t columns = table.shape()[1];
  std::vector<int64_t> found;
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    if (wanted.empty() ? IsLabelName(names[i]) : ToLower(Trim(wanted)) == ToLower(names[i])) {
      found.push_back(i);
    }
  }
  if (found.size() > 1) {
    Fail(table.path(), ": columns ", found[0] + 1, " and ", found[1] + 1,
         " could both be the label; give --label-column the number of one");
  }
  const std::optional<int64_t> number = ParseNumber<int64_t>(wanted);
  if (number) {
    Require(1 <= *number && *number <= columns, "--label-column is ", *number, ", but ",
            table.path(), " has columns 1 to ", columns);
    return *number - 1;
  }
  if (!found.empty()) return found[0];
  if (wanted.empty()) return 0;
  Require(wanted == "last", table.path(), " has no column '", wanted, "'; ",
          names.empty() ? "it has no header, so give a number" : SuggestName(wanted, names));
  return columns - 1;
}

float ScaleOf(const Table& table, std::optional<double> wanted) {
  return static_cast<float>(wanted.value_or(table.holds_pixels() ? 1.0 / 255 : 1));
}

TrainingData OpenFashionMnist(const fs::path& folder) {
  const fs::path source = folder.empty() ? kDebianFolder : folder;
  return {.train = OpenIdxDataset(source, "train"), .validation = OpenIdxDataset(source, "t10k")};
}

std::shared_ptr<const Dataset> OpenTableDataset(const std::shared_ptr<const Table>& samples,
                                                const TableOptions& options) {
  if (!options.labels.empty()) {
    return std::make_shared<TableDataset>(samples, OpenTable(options.labels), options.scale,
                                          "the labels");
  }
  Require(samples->shape().ndim() == 2 && samples->shape()[1] > 1, samples->path(), " has shape ",
          samples->shape(), "; expected rows of a label and values, or a file of labels beside it");
  const int64_t column = FindLabelColumn(*samples, options.label_column);
  return std::make_shared<TableDataset>(
      WithoutColumn(samples, column), OnlyColumn(samples, column), options.scale,
      StrCat("--label-column (column ", column + 1, " was taken)"));
}

}  // namespace shoal
