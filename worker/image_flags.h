#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "data/dataset.h"

namespace shoal {

struct TrainOptions;

// The flags for images, by their names.
struct ImageFlags {
  std::optional<int> resize;
  bool random_crop = false;
  bool random_resized_crop = false;
  bool random_mirror = false;
  std::optional<int> pad_size;
  std::optional<int> fill_value;
  std::optional<double> brightness;
  std::optional<double> contrast;
  std::optional<double> saturation;
  std::string rgb_mean;  // One number or three, for pixels from 0 to 255.
  std::string rgb_std;
  std::optional<int> data_nthreads;
  std::optional<int64_t> max_corrupt_images;
};

// Whether --data-train is a .rec, a .lst or a folder.
bool TrainsOnImages(const TrainOptions& options);

// Throws UsageError. For images it checks every flag of the data, and otherwise that none of
// ImageFlags is given.
void CheckImageFlags(const TrainOptions& options);

// The samples have the shape of --image-shape, or else one that suits the images.
TrainingData OpenImages(const TrainOptions& options);

// Prepared as for validation, and without labels. Throws UsageError for a wrong flag.
std::shared_ptr<const Dataset> OpenImagesToPredict(const std::string& path, const std::string& root,
                                                   const std::string& image_shape,
                                                   const ImageFlags& flags);

}  // namespace shoal
