#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include <shoal/engine/shape.h>

namespace shoal {

// Sample indices are 32 bits wide, and labels travel as float32.
constexpr int64_t kMaxSamples = int64_t{1} << 31;
constexpr int64_t kMaxClasses = int64_t{1} << 24;
constexpr int64_t kMaxSeqLen = int64_t{1} << 20;

// The label of a position past the end of a sequence. It gets no gradient and no score.
constexpr float kPaddingLabel = -1;

inline bool IsClass(float label, int64_t num_classes) {
  return label >= 0 && label < static_cast<float>(num_classes) && label == std::trunc(label);
}

// Samples with a class each, or sequences with a class for each position. It never changes, so any
// thread may read it.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  // For sequences, (the greatest padded length,).
  virtual Shape sample_shape() const = 0;
  // Writes to host memory. A sequence is padded to the size of the spans.
  virtual void Read(int64_t index, std::span<float> values, std::span<float> labels) const = 0;
  // Throws, naming the first row whose label is not a whole number in [0, num_classes).
  virtual void RequireLabelsBelow(int64_t num_classes) const = 0;

  // What the labels imply, or 0 if it cannot tell.
  virtual int64_t CountClasses() const { return 0; }

  // Samples that are augmented differ from epoch to epoch.
  virtual void ReadInEpoch(int64_t /*epoch*/, int64_t index, std::span<float> values,
                           std::span<float> labels) const {
    Read(index, values, labels);
  }
  // The threads that fill a batch, if samples are dear to read, and otherwise 0.
  virtual int reader_threads() const { return 0; }
  // The samples that have proved corrupt so far, and that the user has allowed to be.
  virtual std::vector<int64_t> ListSkipped() const { return {}; }

  // Samples that are lists of ids fit no array, so a batch only names them.
  virtual bool has_ids() const { return false; }

  virtual bool has_sequences() const { return false; }
  // The labels of a sample, without and with the padding that takes it to its bucket's length.
  virtual int64_t length(int64_t /*index*/) const { return 1; }
  virtual int64_t padded_length(int64_t /*index*/) const { return 1; }
};

struct TrainingData {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> validation;  // May be null.
};

// Fashion-MNIST, or any set in MNIST's four files, gzipped or not, with pixels scaled to [0, 1].
// An empty `folder` means that of Debian's package.
TrainingData OpenFashionMnist(const std::filesystem::path& folder);
constexpr int64_t kFashionMnistClasses = 10;

struct SyntheticOptions {
  Shape sample_shape;
  int64_t num_classes = 10;
  int64_t num_examples = 0;
  uint64_t seed = 0;
};

// Noise in [0, 1] with a faint texture for each class. It takes the memory of about one sample.
TrainingData MakeSyntheticData(const SyntheticOptions& options);

}  // namespace shoal
