#include <algorithm>
#include <numeric>
#include <random>

#include "bindings/iterators.h"
#include "data/table.h"

namespace shoal::capi {
namespace {

namespace fs = std::filesystem;

struct MnistParams {
  std::string image = "./train-images-idx3-ubyte";
  std::string label = "./train-labels-idx1-ubyte";
  int64_t batch_size = 128;
  bool shuffle = true;
  bool flat = false;
  int64_t seed = 0;
  Shard shard;

  void Describe(Settings& settings) {
    settings.Optional("image", image, "An idx file of images, gzipped or not");
    settings.Optional("label", label, "An idx file of their classes");
    settings.Optional("batch_size", batch_size, "Samples in a batch; a short one is dropped");
    settings.Optional("shuffle", shuffle, "Whether to shuffle the samples, once");
    settings.Optional("flat", flat, "Whether a sample has one axis, instead of (1, H, W)");
    settings.Optional("seed", seed, "Decides the shuffle");
    shard.Describe(settings);
  }

  BatchIterator Open() const {
    const std::shared_ptr<const Table> images = OpenTable(image);
    const std::shared_ptr<const Table> labels = OpenTable(label);
    const Shape shape = images->shape();
    Require(shape.ndim() == 3, images->path(), " has shape ", shape,
            "; expected (images, rows, columns)");
    Require(labels->rows() == shape[0] && labels->row_shape().size() == 1, labels->path(),
            " has shape ", labels->shape(), "; expected a label for each of the ", shape[0],
            " images");
    const Range part = shard.Of(shape[0]);
    const int64_t pixels = shape[1] * shape[2];
    const auto read = [images, labels, part, pixels](int64_t, int64_t index, std::byte* data,
                                                     std::byte* target) {
      images->ReadRow(part.begin + index, DType::kFloat32, data);
      for (float& value : std::span(reinterpret_cast<float*>(data), pixels)) value /= 256;
      labels->ReadRow(part.begin + index, DType::kFloat32, target);
      return part.begin + index;
    };
    std::vector<uint32_t> order(part.size());
    std::iota(order.begin(), order.end(), 0);
    if (shuffle) std::shuffle(order.begin(), order.end(), std::mt19937(seed));
    return {{.size = part.size(),
             .data_shape = flat ? Shape{pixels} : Shape{1, shape[1], shape[2]},
             .read = read,
             .order = [order](int64_t) { return order; }},
            batch_size,
            LastBatch::kDrop};
  }
};

// The rows of one file, or of a folder's files in the order of their names.
class CsvRows {
 public:
  CsvRows(const fs::path& path, const char* shape_name, const Shape& shape) {
    Require(shape.known(), shape_name, " is ", shape, "; expected extents above 0");
    std::vector<fs::path> files = {path};
    if (fs::is_directory(path)) {
      files.assign(fs::directory_iterator(path), {});
      std::erase_if(files, [](const fs::path& file) { return file.filename().c_str()[0] == '.'; });
      std::ranges::sort(files);
    }
    Require(!files.empty(), path, " is an empty folder");
    for (const fs::path& file : files) {
      const Table& table = *tables_.emplace_back(OpenTable(file));
      Require(table.row_shape().size() == shape.size(), file, " has ", table.row_shape().size(),
              " values in a row, but ", shape_name, " is ", shape);
      starts_.push_back(size() + table.rows());
    }
  }

  int64_t size() const { return starts_.back(); }

  void Read(int64_t row, DType dtype, std::byte* target) const {
    const auto file = std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
    tables_[file]->ReadRow(row - starts_[file], dtype, target);
  }

 private:
  std::vector<std::shared_ptr<const Table>> tables_;
  std::vector<int64_t> starts_ = {0};
};

struct CsvParams {
  std::string data_csv;
  Shape data_shape;
  std::string label_csv = "NULL";
  Shape label_shape = {1};
  int64_t batch_size = 0;
  bool round_batch = true;
  DType dtype = DType::kFloat32;
  Shard shard;

  void Describe(Settings& settings) {
    settings.Required("data_csv", data_csv,
                      "A file with a sample in each row, or a folder of them");
    settings.Required("data_shape", data_shape, "The shape of a sample");
    settings.Optional("label_csv", label_csv, "The same for labels; without it they are 0");
    settings.Optional("label_shape", label_shape, "The shape of a label");
    settings.Required("batch_size", batch_size, "Samples in a batch");
    settings.Optional("round_batch", round_batch, "Whether the next epoch fills a short batch");
    settings.Optional("dtype", dtype, "Of samples and labels");
    shard.Describe(settings);
  }

  BatchIterator Open() const {
    const auto samples = std::make_shared<CsvRows>(data_csv, "data_shape", data_shape);
    std::shared_ptr<CsvRows> labels;
    if (label_csv != "NULL") {
      labels = std::make_shared<CsvRows>(label_csv, "label_shape", label_shape);
      Require(labels->size() == samples->size(), label_csv, " has ", labels->size(), " rows, but ",
              data_csv, " has ", samples->size());
    }
    const Range part = shard.Of(samples->size());
    const auto read = [samples, labels, part, type = dtype](int64_t, int64_t index, std::byte* data,
                                                            std::byte* label) {
      samples->Read(part.begin + index, type, data);
      if (labels == nullptr) {
        std::fill_n(label, SizeOf(type), std::byte{0});
      } else {
        labels->Read(part.begin + index, type, label);
      }
      return part.begin + index;
    };
    return {{.size = part.size(),
             .data_shape = data_shape,
             .label_shape = labels != nullptr ? label_shape : Shape{1},
             .data_type = dtype,
             .label_type = dtype,
             .read = read},
            batch_size,
            round_batch ? LastBatch::kRollOver : LastBatch::kPad};
  }
};

}  // namespace

IteratorKind MnistIterator() {
  return MakeIteratorKind<MnistParams>("MNISTIter", "Images in idx files, divided by 256.");
}

IteratorKind CsvIterator() { return MakeIteratorKind<CsvParams>("CSVIter", "Rows of CSV files."); }

}  // namespace shoal::capi
