#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

#include "data/dataset.h"
#include "data/idx.h"
#include "data/npy_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDebianFolder = "/usr/share/datasets/fashion-mnist";

// The part of a data set that its label file gives.
class LabelledDataset : public Dataset {
 public:
  int64_t size() const final { return std::ssize(labels_); }

  void RequireLabelsBelow(int64_t num_classes) const final {
    for (int64_t row = 0; row < size(); ++row) {
      const float label = labels_[row];
      if (label >= 0 && label < static_cast<float>(num_classes) && label == std::trunc(label)) {
        continue;
      }
      Fail(label_path_, ", row ", row, " (counting from 0): the label is ", label,
           ", but the network has ", num_classes, " classes; expected a whole number from 0 to ",
           num_classes - 1, ", so check the labels and --num-classes");
    }
  }

 protected:
  explicit LabelledDataset(fs::path label_path) : label_path_(std::move(label_path)) {}

  // Returns room for the labels, once it is clear that there is one for each sample.
  float* AllocateLabels(const Shape& labels, const fs::path& sample_path, const Shape& samples) {
    Require(samples.size() > 0, sample_path, " has shape ", samples, " and so holds no samples");
    Require(samples[0] <= kMaxSamples, sample_path, " has ", samples[0], " samples; the limit is ",
            kMaxSamples);
    Require(labels[0] == samples[0], label_path_, " has ", labels[0], " labels, but ", sample_path,
            " has ", samples[0], " samples");
    Require(labels.size() == labels[0], label_path_, " has shape ", labels,
            "; expected one class number for each sample, so take the argmax of one-hot labels");
    labels_.resize(labels[0]);
    return labels_.data();
  }

  float label(int64_t index) const { return labels_[index]; }

 private:
  fs::path label_path_;
  std::vector<float> labels_;
};

class IdxDataset final : public LabelledDataset {
 public:
  IdxDataset(const fs::path& image_path, const fs::path& label_path)
      : LabelledDataset(label_path), images_(LoadIdx(image_path)) {
    Require(images_.shape.ndim() == 3, image_path, " has shape ", images_.shape,
            "; expected (images, rows, columns)");
    const IdxArray labels = LoadIdx(label_path);
    std::copy(labels.values.begin(), labels.values.end(),
              AllocateLabels(labels.shape, image_path, images_.shape));
  }

  Shape sample_shape() const override { return {1, images_.shape[1], images_.shape[2]}; }

  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override {
    const int64_t count = images_.shape[1] * images_.shape[2];
    const uint8_t* pixels = &images_.values[index * count];
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(pixels[i]) * (1.0F / 255);
    labels[0] = label(index);
  }

 private:
  IdxArray images_;
};

class NpyDataset final : public LabelledDataset {
 public:
  NpyDataset(const fs::path& sample_path, const fs::path& label_path)
      : LabelledDataset(label_path), samples_(sample_path) {
    const NpyFile labels(label_path);
    float* target = AllocateLabels(labels.shape(), sample_path, samples_.shape());
    labels.ReadRows(0, labels.rows(), DType::kFloat32, reinterpret_cast<std::byte*>(target));
  }

  Shape sample_shape() const override { return samples_.row_shape(); }

  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override {
    samples_.ReadRows(index, index + 1, DType::kFloat32,
                      reinterpret_cast<std::byte*>(values.data()));
    labels[0] = label(index);
  }

 private:
  NpyFile samples_;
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
  return std::make_shared<IdxDataset>(images, FindIdxFile(folder, part + "-labels-idx1-ubyte"));
}

}  // namespace

TrainingData OpenFashionMnist(const fs::path& folder) {
  const fs::path source = folder.empty() ? kDebianFolder : folder;
  return {.train = OpenIdxDataset(source, "train"), .validation = OpenIdxDataset(source, "t10k")};
}

std::shared_ptr<const Dataset> OpenNpyDataset(const fs::path& samples, const fs::path& labels) {
  return std::make_shared<NpyDataset>(samples, labels);
}

}  // namespace shoal
