#include "worker/image_flags.h"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <vector>

#include "data/image_codec.h"
#include "data/image_dataset.h"
#include "engine/text.h"
#include "kvstore/origin.h"
#include "worker/corrupt_count.h"
#include "worker/flags.h"
#include "worker/networks.h"
#include "worker/train.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

// The usual recipe for ImageNet.
constexpr int kUsualSide = 224;
constexpr double kUsualOversize = 256.0 / kUsualSide;
constexpr double kLeastArea = 0.08;
constexpr double kMostAspect = 4.0 / 3;

constexpr int kFillValue = 127;  // As in MXNet's fit.py.
constexpr int64_t kSurveyedImages = 64;

std::array<float, 3> ParseRgb(std::string_view flag, const std::string& text) {
  std::string spaced = text;
  std::ranges::replace_if(
      spaced, [](char c) { return std::string_view(",()[]").find(c) != std::string_view::npos; },
      ' ');
  std::vector<float> values;
  std::istringstream words(spaced);
  for (std::string word; words >> word;) values.push_back(ParseNumber<float>(word).value_or(NAN));
  if (values.size() == 1) values.assign(3, float{values[0]});
  RequireUsage(values.size() == 3 &&
                   std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
               flag, " is '", text, "'; expected one number or three, such as 58.4,57.1,57.4");
  return {values[0], values[1], values[2]};
}

void SetPixelScale(const ImageFlags& flags, ImageOptions& options) {
  if (flags.rgb_mean.empty() && flags.rgb_std.empty()) options.std.fill(255);
  if (!flags.rgb_mean.empty()) options.mean = ParseRgb("--rgb-mean", flags.rgb_mean);
  if (!flags.rgb_std.empty()) options.std = ParseRgb("--rgb-std", flags.rgb_std);
  RequireUsage(std::ranges::min(options.std) >= 1, "--rgb-std is ", flags.rgb_std,
               "; expected 1 or more: pixels are from 0 to 255 here, so multiply a mean and a std "
               "that were meant for 0 to 1 by 255");
}

void CheckImageShape(const std::string& image_shape) {
  if (image_shape.empty()) return;
  const Shape shape = ParseShapeFlag("--image-shape", image_shape);
  RequireUsage(shape.ndim() == 3 && (shape[0] == 1 || shape[0] == 3) &&
                   std::max(shape[1], shape[2]) <= kMaxImageSide,
               "--image-shape is ", shape,
               "; expected 1 or 3 channels, then a height and a width of at most ", kMaxImageSide,
               ", such as 3,224,224");
}

void CheckSources(const TrainOptions& options) {
  const auto refuse = [](std::string_view flag, bool given) {
    RequireUsage(!given, flag, " is not for images in a .rec, a .lst or a folder");
  };
  refuse("--dataset", !options.dataset.empty());
  refuse("--label-train", !options.label_train.empty());
  refuse("--label-val", !options.label_val.empty());
  refuse("--num-examples", options.num_examples.has_value());
  const ImageSourceKind validation = ImageSourceKindOf(options.data_val);
  RequireUsage(options.data_val.empty() || validation != ImageSourceKind::kNone, "--data-val is '",
               options.data_val, "'; expected a .rec, a .lst or a folder, like --data-train");
  RequireUsage(options.data_dir.empty() || validation == ImageSourceKind::kList ||
                   ImageSourceKindOf(options.data_train) == ImageSourceKind::kList,
               "--data-dir is where the paths of a .lst start, and there is no .lst");
  CheckImageShape(options.image_shape);
}

// Of images from all over the source.
std::vector<ImageInfo> SurveyImages(const ImageSource& source) {
  std::vector<ImageInfo> images;
  ImageRecord record;
  const int64_t count = std::min(source.size(), kSurveyedImages);
  for (int64_t i = 0; i < count; ++i) {
    try {
      source.Read(i * source.size() / count, record);
      images.push_back(ReadImageInfo(record.image()));
    } catch (const CorruptImage& cause) {
      // Whoever reads it later reports it, but a shape without any image would mislead.
      Require(i + 1 < count || !images.empty(), source.Describe(i * source.size() / count), ": ",
              cause.what(), "; nor can the other images that were tried be read");
    }
  }
  return images;
}

// Small images of one size keep it, and others get the network's usual size.
Shape GuessSampleShape(const std::string& network, const ImageFlags& flags,
                       const ImageSource& source) {
  Shape shape =
      network.empty() ? Shape{3, kUsualSide, kUsualSide} : FindNetwork(network).sample_shape;
  const std::vector<ImageInfo> images = SurveyImages(source);
  shape[0] = std::ranges::all_of(images, &ImageInfo::grey) ? 1 : 3;
  const auto& [width, height, grey] = images.front();
  const bool alike = std::ranges::all_of(images, [&first = images.front()](const ImageInfo& image) {
    return image.width == first.width && image.height == first.height;
  });
  if (alike && std::max(width, height) <= kUsualSide) shape = {shape[0], height, width};
  if (const int side = flags.resize.value_or(0); side > 0) {
    shape = {shape[0], std::min<int64_t>(shape[1], side), std::min<int64_t>(shape[2], side)};
  }
  return shape;
}

Shape SampleShapeOf(const std::string& image_shape, const std::string& network,
                    const ImageFlags& flags, const ImageSource& source) {
  if (!image_shape.empty()) return Shape::Parse(image_shape);
  Shape shape = GuessSampleShape(network, flags, source);
  LOG(INFO) << "the images become samples of shape " << shape << "; --image-shape changes that";
  return shape;
}

ImageOptions ValidationOptionsOf(const ImageFlags& flags, const Shape& shape) {
  ImageOptions options{.channels = static_cast<int>(shape[0]),
                       .height = static_cast<int>(shape[1]),
                       .width = static_cast<int>(shape[2]),
                       .resize = flags.resize.value_or(0),
                       .max_oversize = flags.resize ? 0 : kUsualOversize,
                       .threads = flags.data_nthreads.value_or(CpuThreadsOfRank()),
                       .max_corrupt_images = flags.max_corrupt_images.value_or(0),
                       .blank_corrupt_images = true};
  SetPixelScale(flags, options);
  return options;
}

ImageOptions TrainingOptionsOf(const ImageFlags& flags, const Shape& shape, uint64_t seed) {
  ImageOptions options = ValidationOptionsOf(flags, shape);
  options.pad = flags.pad_size.value_or(0);
  options.fill_value = flags.fill_value.value_or(kFillValue);
  options.rand_crop = flags.random_crop;
  options.random_resized_crop = flags.random_resized_crop;
  options.min_random_area = kLeastArea;
  options.min_aspect_ratio = 1 / kMostAspect;
  options.max_aspect_ratio = kMostAspect;
  options.rand_mirror = flags.random_mirror;
  options.brightness = flags.brightness.value_or(0);
  options.contrast = flags.contrast.value_or(0);
  options.saturation = flags.saturation.value_or(0);
  options.seed = seed;
  options.blank_corrupt_images = false;
  return options;
}

}  // namespace

bool TrainsOnImages(const TrainOptions& options) {
  return ImageSourceKindOf(options.data_train) != ImageSourceKind::kNone;
}

void CheckImageFlags(const TrainOptions& options) {
  const ImageFlags& flags = options.images;
  const bool applies = DataKindOf(options) == DataKind::kImages;
  const auto require_images = [applies](std::string_view flag, bool given) {
    RequireUsage(applies || !given, flag,
                 " is only for images: give --data-train a .rec, a .lst or a folder");
  };
  const auto check = [&](std::string_view flag, const auto& value, int64_t least, int64_t most) {
    require_images(flag, value.has_value());
    if (!value) return;
    RequireUsage(least <= *value && *value <= most, flag, " is ", *value, "; expected ", least,
                 " to ", most);
  };
  require_images("--random-crop", flags.random_crop);
  require_images("--random-resized-crop", flags.random_resized_crop);
  require_images("--random-mirror", flags.random_mirror);
  require_images("--rgb-mean", !flags.rgb_mean.empty());
  require_images("--rgb-std", !flags.rgb_std.empty());
  check("--resize", flags.resize, 0, kMaxImageSide);
  check("--pad-size", flags.pad_size, 0, kMaxImageSide);
  check("--fill-value", flags.fill_value, 0, 255);
  check("--brightness", flags.brightness, 0, 1);
  check("--contrast", flags.contrast, 0, 1);
  check("--saturation", flags.saturation, 0, 1);
  check("--data-nthreads", flags.data_nthreads, 1, kMaxImageThreads);
  check("--max-corrupt-images", flags.max_corrupt_images, 0, kMostCorruptImages);
  if (!applies) return;
  RequireUsage(!flags.random_crop || !flags.random_resized_crop,
               "give --random-crop or --random-resized-crop, not both");
  ImageOptions unused;
  SetPixelScale(flags, unused);
  CheckSources(options);
}

TrainingData OpenImages(const TrainOptions& options) {
  const ImageFlags& flags = options.images;
  ImageSourceOptions where{.root = options.data_dir};
  const auto source = OpenImageSource(options.data_train, where);
  const Shape shape = SampleShapeOf(options.image_shape, options.network, flags, *source);
  LOG_IF(WARNING, !options.params.empty() && flags.rgb_mean.empty() && flags.rgb_std.empty())
      << "pixels are scaled to [0, 1]; if " << options.params
      << " was trained on another scale, give --rgb-mean and --rgb-std";
  TrainingData data{.train = std::make_shared<ImageDataset>(
                        source, TrainingOptionsOf(flags, shape, options.seed))};
  if (options.data_val.empty()) return data;
  if (source->list() != nullptr) where.classes = source->list()->classes();
  data.validation = std::make_shared<ImageDataset>(OpenImageSource(options.data_val, where),
                                                   ValidationOptionsOf(flags, shape));
  return data;
}

std::shared_ptr<const Dataset> OpenImagesToPredict(const std::string& path, const std::string& root,
                                                   const std::string& image_shape,
                                                   const ImageFlags& flags) {
  RequireInRange("--resize", flags.resize.value_or(0), 0, kMaxImageSide);
  CheckImageShape(image_shape);
  const auto source = OpenImageSource(path, {.root = root});
  ImageOptions options = ValidationOptionsOf(flags, SampleShapeOf(image_shape, "", flags, *source));
  options.ignore_labels = true;
  return std::make_shared<ImageDataset>(source, options);
}

}  // namespace shoal
