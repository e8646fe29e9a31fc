#include "data/image_dataset.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "data/augmentation.h"
#include "data/parallel_for.h"

namespace shoal {
namespace {

// The labels of a .rec that are checked before training starts.
constexpr int64_t kRecordsCheckedFirst = 10'000;

void RequireBetween(const char* name, double value, double least, double most) {
  Require(least <= value && value <= most, "reading images: ", name, " is ", value, "; expected ",
          least, " to ", most);
}

void CheckOptions(const ImageOptions& options) {
  Require(options.channels == 1 || options.channels == 3, "reading images: a sample has ",
          options.channels, " channels; expected 1 for grey or 3 for RGB");
  RequireBetween("height", options.height, 1, kMaxImageSide);
  RequireBetween("width", options.width, 1, kMaxImageSide);
  RequireBetween("resize", std::max(options.resize, 0), 0, kMaxImageSide);
  RequireBetween("pad", options.pad, 0, kMaxImageSide);
  RequireBetween("fill_value", options.fill_value, 0, 255);
  RequireBetween("brightness", options.brightness, 0, 1);
  RequireBetween("contrast", options.contrast, 0, 1);
  RequireBetween("saturation", options.saturation, 0, 1);
  RequireBetween("the number of threads", options.threads, 1, kMaxImageThreads);
  for (int channel = 0; channel < options.channels; ++channel) {
    Require(options.std[channel] != 0, "reading images: a std is 0, and pixels are divided by it");
  }
  if (!options.random_resized_crop) return;
  Require(!options.rand_crop, "reading images: give rand_crop or random_resized_crop, not both");
  RequireBetween("max_random_area", options.max_random_area, 0, 1);
  RequireBetween("min_random_area", options.min_random_area, 0, options.max_random_area);
  RequireBetween("max_aspect_ratio", options.max_aspect_ratio, 0.001, 1000);
  RequireBetween("min_aspect_ratio", options.min_aspect_ratio, 0.001, options.max_aspect_ratio);
}

ImageRecord& RecordOfThread() {
  thread_local ImageRecord record;
  return record;
}

}  // namespace

ImageDataset::ImageDataset(std::shared_ptr<const ImageSource> source, const ImageOptions& options)
    : source_(std::move(source)), options_(options), corrupt_(options.max_corrupt_images) {
  CheckOptions(options_);
}

Shape ImageDataset::sample_shape() const {
  return {options_.channels, options_.height, options_.width};
}

uint64_t ImageDataset::ReadImage(int64_t epoch, int64_t index, std::span<float> values,
                                 std::span<float> labels) const {
  CHECK_EQ(std::ssize(values), int64_t{options_.channels} * options_.height * options_.width);
  ImageRecord& record = RecordOfThread();
  SampleDraws draws(options_.seed, epoch, index);
  for (int64_t tried = index;; tried = draws.Below(size())) {
    try {
      source_->Read(tried, record);
      if (!options_.ignore_labels) {
        CheckLabels(tried, record, num_classes_);
        std::ranges::copy(record.labels, labels.begin());
      }
      MakeSample(record.image(), options_, draws, values);
      return record.id;
    } catch (const CorruptImage& cause) {
      corrupt_.Skip(*source_, tried, cause);
    }
    if (!options_.blank_corrupt_images) continue;
    std::ranges::fill(values, 0.0F);
    std::ranges::fill(labels, kPaddingLabel);
    return record.id;
  }
}

void ImageDataset::Read(int64_t index, std::span<float> values, std::span<float> labels) const {
  ReadImage(0, index, values, labels);
}

void ImageDataset::ReadInEpoch(int64_t epoch, int64_t index, std::span<float> values,
                               std::span<float> labels) const {
  ReadImage(epoch, index, values, labels);
}

void ImageDataset::CheckLabels(int64_t index, const ImageRecord& record,
                               int64_t num_classes) const {
  if (std::ssize(record.labels) != options_.label_width) {
    Fail(source_->Describe(index), ": the number of labels is ", record.labels.size(),
         "; expected ", options_.label_width,
         num_classes > 0 ? ", the image's class" : ", which is label_width");
  }
  const float label = record.labels[0];
  if (num_classes == 0 || IsClass(label, num_classes)) return;
  Fail(source_->Describe(index), ": the label is ", label, "; expected a whole number from 0 to ",
       num_classes - 1, num_classes < kMaxClasses ? ", so check the labels and --num-classes" : "");
}

void ImageDataset::RequireLabelsBelow(int64_t num_classes) const {
  num_classes_ = num_classes;
  const bool in_memory = source_->list() != nullptr;
  const int64_t count = in_memory ? size() : std::min(size(), kRecordsCheckedFirst);
  ForEachInParallel(count, options_.threads, [&](int64_t index) {
    source_->ReadLabels(index, RecordOfThread());
    CheckLabels(index, RecordOfThread(), num_classes);
  });
}

int64_t ImageDataset::CountClasses() const {
  const ImageList* list = source_->list();
  if (list != nullptr && !list->classes().empty()) return std::ssize(list->classes());
  std::atomic<float> greatest = 0;
  ForEachInParallel(size(), options_.threads, [&](int64_t index) {
    ImageRecord& record = RecordOfThread();
    source_->ReadLabels(index, record);
    CheckLabels(index, record, kMaxClasses);
    float seen = greatest;
    while (record.labels[0] > seen && !greatest.compare_exchange_weak(seen, record.labels[0])) {
    }
  });
  return static_cast<int64_t>(greatest.load()) + 1;
}

}  // namespace shoal
