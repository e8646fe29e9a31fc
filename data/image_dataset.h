#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/corrupt_images.h"
#include "data/dataset.h"
#include "data/image_options.h"
#include "data/image_source.h"

namespace shoal {

// Images that are decoded and augmented as they are read, by any number of threads at once. A
// sample depends only on the options, the epoch and its index.
class ImageDataset final : public Dataset {
 public:
  // Throws for an option that is out of range, by its name in ImageOptions.
  ImageDataset(std::shared_ptr<const ImageSource> source, const ImageOptions& options);

  // Writes (channels, height, width) values and label_width labels. Returns the record's id.
  uint64_t ReadImage(int64_t epoch, int64_t index, std::span<float> values,
                     std::span<float> labels) const;

  int64_t size() const override { return source_->size(); }
  Shape sample_shape() const override;
  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override;
  void ReadInEpoch(int64_t epoch, int64_t index, std::span<float> values,
                   std::span<float> labels) const override;
  // A large .rec would take long to go through, so most of its labels are checked as they are read.
  void RequireLabelsBelow(int64_t num_classes) const override;
  int64_t CountClasses() const override;
  int reader_threads() const override { return options_.threads; }
  std::vector<int64_t> ListSkipped() const override { return corrupt_.List(); }

 private:
  void CheckLabels(int64_t index, const ImageRecord& record, int64_t num_classes) const;

  std::shared_ptr<const ImageSource> source_;
  ImageOptions options_;
  mutable std::atomic<int64_t> num_classes_ = 0;  // 0 allows any label.
  mutable CorruptImages corrupt_;
};

}  // namespace shoal
