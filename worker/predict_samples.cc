#include "worker/predict_samples.h"

#include <algorithm>

#include "data/convert.h"
#include "data/csv_layout.h"
#include "data/file_datasets.h"
#include "data/image_source.h"
#include "data/parallel_for.h"
#include "engine/cpu_threads.h"
#include "worker/flags.h"
#include "worker/model.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

using ReadFloats = std::function<void(int64_t index, std::span<float> values)>;

Samples ThroughFloats(int64_t count, const Shape& shape, ReadFloats read_one) {
  const auto read = [read_one = std::move(read_one), size = shape.size()](Range rows, DType dtype,
                                                                          std::byte* target) {
    std::vector<float> values(rows.size() * size);
    ForEachInParallel(rows.size(), CpuThreads(), [&](int64_t row) {
      read_one(rows.begin + row, std::span(values).subspan(row * size, size));
    });
    try {
      ConvertElements(DType::kFloat32, std::as_bytes(std::span(values)).data(), dtype, target,
                      std::ssize(values));
    } catch (const Error& error) {
      Fail("the network's input is ", dtype, ", and ", error.what(),
           "; to leave pixels unscaled, give --rgb-std 1 for images, or else --data-scale 1");
    }
  };
  return {count, shape, read};
}

Samples OpenImageSamples(const PredictOptions& options, const Symbol& symbol) {
  RequireUsage(ImageSourceKindOf(options.data) != ImageSourceKind::kFolder, "--data is the folder ",
               options.data, "; give a .lst or a .rec, whose order the outputs then have");
  RequireUsage(!HasColumnFlags(options),
               "--label-column and --data-scale are not for images; see --rgb-mean and --rgb-std");
  const std::string shape =
      options.image_shape.empty() ? ImageShapeOf(symbol) : options.image_shape;
  const std::shared_ptr<const Dataset> images =
      OpenImagesToPredict(options.data, options.data_dir, shape, options.images);
  return ThroughFloats(
      images->size(), images->sample_shape(),
      [images](int64_t index, std::span<float> values) { images->Read(index, values, {}); });
}

// Unlike in training, the first column is no label unless the header or the flag says so.
std::shared_ptr<const Table> WithoutLabels(std::shared_ptr<const Table> table,
                                           const std::string& label_column) {
  if (label_column.empty() && std::ranges::none_of(table->column_names(), IsLabelName))
    return table;
  Require(table->shape().ndim() == 2, table->path(), " has shape ", table->shape(),
          ", and so no column of labels");
  const int64_t column = FindLabelColumn(*table, label_column);
  return WithoutColumn(std::move(table), column);
}

Shape SampleShapeOf(const Table& table, const std::string& image_shape) {
  Shape stored = table.row_shape();
  Require(stored.known(), table.path(), " has shape ", table.shape(), ", so its samples are empty");
  if (image_shape.empty()) return stored;
  return ArrangeSample(stored, image_shape);
}

Samples OpenTableSamples(const PredictOptions& options) {
  RequireUsage(!HasPixelFlags(options),
               "--resize, --rgb-mean and --rgb-std are only for images in a .rec or a .lst");
  const auto table = WithoutLabels(OpenTable(options.data), options.columns.label_column);
  const Shape shape = SampleShapeOf(*table, options.image_shape);
  if (const float scale = ScaleOf(*table, options.columns.data_scale); scale != 1) {
    return ThroughFloats(
        table->rows(), shape, [table, scale](int64_t row, std::span<float> values) {
          table->ReadRow(row, DType::kFloat32, std::as_writable_bytes(values).data());
          for (float& value : values) value *= scale;
        });
  }
  // Straight to the input's type, since a float would round large ids.
  const auto read = [table, size = shape.size()](Range rows, DType dtype, std::byte* target) {
    for (int64_t row = rows.begin; row < rows.end; ++row, target += size * SizeOf(dtype)) {
      table->ReadRow(row, dtype, target);
    }
  };
  return {table->rows(), shape, read};
}

}  // namespace

bool HasColumnFlags(const PredictOptions& options) {
  return !options.columns.label_column.empty() || options.columns.data_scale.has_value();
}

bool HasPixelFlags(const PredictOptions& options) {
  const ImageFlags& flags = options.images;
  return flags.resize.has_value() || !flags.rgb_mean.empty() || !flags.rgb_std.empty();
}

Samples OpenSamples(const PredictOptions& options, const Symbol& symbol) {
  return ImageSourceKindOf(options.data) != ImageSourceKind::kNone
             ? OpenImageSamples(options, symbol)
             : OpenTableSamples(options);
}

}  // namespace shoal
