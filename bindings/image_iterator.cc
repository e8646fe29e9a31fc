#include <algorithm>
#include <cmath>
#include <limits>

#include <shoal/data/params.h>

#include "bindings/iterators.h"
#include "data/convert.h"
#include "data/image_dataset.h"
#include "engine/cpu_threads.h"

namespace shoal::capi {
namespace {

// ImageDataset says what is out of range, once the value cannot wrap around.
int Narrow(int64_t value) {
  return static_cast<int>(std::clamp<int64_t>(value, -1, std::numeric_limits<int>::max()));
}

struct ImageParams {
  std::string path_imgrec;
  std::string path_imgidx;
  std::string path_imglist;
  std::string mean_img;
  Shape data_shape;
  int64_t batch_size = 0;
  int64_t label_width = 1;
  bool round_batch = true;
  bool shuffle = false;
  int64_t seed = 0;
  std::optional<int64_t> seed_aug;
  int64_t preprocess_threads = 4;
  DType dtype = DType::kFloat32;
  int64_t resize = -1;
  int64_t pad = 0;
  int64_t fill_value = 255;
  double max_aspect_ratio = 0;
  std::optional<double> min_aspect_ratio;
  ImageOptions image;  // The rest, whose types need no conversion.
  Shard shard;

  void Describe(Settings& settings) {
    settings.Required("path_imgrec", path_imgrec,
                      "A .rec file, a .lst file or a folder of classes");
    settings.Optional("path_imgidx", path_imgidx, "Its index; by default the .idx beside it");
    settings.Optional("path_imglist", path_imglist, "A .lst whose labels replace the records'");
    settings.Required("data_shape", data_shape, "(1 or 3, height, width)");
    settings.Required("batch_size", batch_size, "Samples in a batch");
    settings.Optional("label_width", label_width, "Labels of each image");
    settings.Optional("round_batch", round_batch, "Whether the next epoch fills a short batch");
    settings.Optional("shuffle", shuffle, "Whether each epoch has an order of its own");
    settings.Optional("seed", seed, "Decides the order and the augmentation");
    settings.Optional("seed_aug", seed_aug, "Decides the augmentation instead");
    settings.Optional("preprocess_threads", preprocess_threads, "The most threads that decode");
    settings.Optional("dtype", dtype, "Of the samples; for integers they are rounded and clipped");
    settings.Optional("max_corrupt_images", image.max_corrupt_images, "How many may be skipped");
    shard.Describe(settings);
    DescribeAugmentation(settings);
    DescribeNormalization(settings);
  }

  void DescribeAugmentation(Settings& settings) {
    settings.Optional("resize", resize, "If above 0, what the shorter side is scaled to");
    settings.Optional("pad", pad, "Pixels to add on every side before the crop");
    settings.Optional("fill_value", fill_value, "Their value");
    settings.Optional("rand_crop", image.rand_crop, "Crop anywhere, not in the centre");
    settings.Optional("random_resized_crop", image.random_resized_crop,
                      "Crop a random area and aspect, and scale it");
    settings.Optional("min_random_area", image.min_random_area, "Its least share of the image");
    settings.Optional("max_random_area", image.max_random_area, "Its greatest");
    settings.Optional("min_aspect_ratio", min_aspect_ratio, "Its least width over height");
    settings.Optional("max_aspect_ratio", max_aspect_ratio,
                      "Its greatest, or without min_aspect_ratio how far that may be from 1");
    settings.Optional("rand_mirror", image.rand_mirror, "Flip half of the images");
    settings.Optional("mirror", image.mirror, "Flip all of them");
    settings.Optional("brightness", image.brightness, "Multiply it by 1 - x to 1 + x, at random");
    settings.Optional("contrast", image.contrast, "Likewise");
    settings.Optional("saturation", image.saturation, "Likewise");
  }

  void DescribeNormalization(Settings& settings) {
    settings.Optional("mean_img", mean_img, "A .nd file with an image to subtract");
    settings.Optional("mean_r", image.mean[0], "Or else this is subtracted from red, or grey");
    settings.Optional("mean_g", image.mean[1], "From green");
    settings.Optional("mean_b", image.mean[2], "From blue");
    settings.Optional("std_r", image.std[0], "Then divides red, or grey");
    settings.Optional("std_g", image.std[1], "Divides green");
    settings.Optional("std_b", image.std[2], "Divides blue");
    settings.Optional("scale", image.scale, "Multiplies every value");
  }

  ImageOptions Options() const {
    Require(data_shape.ndim() == 3, "data_shape is ", data_shape,
            "; expected (channels, height, width)");
    ImageOptions options = image;
    options.channels = Narrow(data_shape[0]);
    options.height = Narrow(data_shape[1]);
    options.width = Narrow(data_shape[2]);
    options.label_width = Narrow(label_width);
    options.resize = std::max(0, Narrow(resize));
    options.pad = Narrow(pad);
    options.fill_value = Narrow(fill_value);
    options.seed = seed_aug.value_or(seed);
    options.threads = std::clamp(Narrow(preprocess_threads), 1, CpuThreads());
    if (image.random_resized_crop) {
      options.min_aspect_ratio = min_aspect_ratio.value_or(1 - max_aspect_ratio);
      options.max_aspect_ratio = min_aspect_ratio ? max_aspect_ratio : 1 + max_aspect_ratio;
    }
    if (!mean_img.empty()) options.mean = {0, 0, 0};
    return options;
  }

  // What mean_img takes from each normalised value; empty without it.
  std::vector<float> LoadMeanImage() const {
    if (mean_img.empty()) return {};
    const std::vector<NamedArray> arrays = LoadParams(mean_img);
    Require(arrays.size() == 1 && arrays[0].array.shape() == data_shape, mean_img,
            " does not hold one array of shape ", data_shape);
    std::vector<float> mean = arrays[0].array.ToVector();
    const size_t plane = mean.size() / data_shape[0];
    for (size_t i = 0; i < mean.size(); ++i) mean[i] *= image.scale / image.std[i / plane];
    return mean;
  }

  BatchIterator Open() const;
};

// Through float32 values that are ready to be converted.
void StoreAs(std::span<float> values, DType dtype, std::byte* target) {
  if (dtype != DType::kFloat64) {
    const float least = dtype == DType::kUint8 ? 0 : dtype == DType::kInt8 ? -128 : -0x1p30F;
    const float most = dtype == DType::kUint8 ? 255 : dtype == DType::kInt8 ? 127 : 0x1p30F;
    for (float& value : values) value = std::clamp(std::round(value), least, most);
  }
  ConvertElements(DType::kFloat32, std::as_bytes(values).data(), dtype, target, std::ssize(values));
}

BatchIterator ImageParams::Open() const {
  const ImageOptions options = Options();
  const auto images = std::make_shared<ImageDataset>(
      OpenImageSource(path_imgrec, {.index = path_imgidx, .label_list = path_imglist}), options);
  const Range part = shard.Of(images->size());
  const auto read = [images, part, mean = LoadMeanImage(), type = dtype, size = data_shape.size(),
                     labels = label_width](int64_t epoch, int64_t index, std::byte* data,
                                           std::byte* label) {
    std::vector<float> unconverted(type == DType::kFloat32 ? 0 : size);
    const std::span values(
        unconverted.empty() ? reinterpret_cast<float*>(data) : unconverted.data(), size);
    const uint64_t id = images->ReadImage(epoch, part.begin + index, values,
                                          std::span(reinterpret_cast<float*>(label), labels));
    for (size_t i = 0; i < mean.size(); ++i) values[i] -= mean[i];
    if (!unconverted.empty()) StoreAs(values, type, data);
    return id;
  };
  SampleSource source{.size = part.size(),
                      .data_shape = data_shape,
                      .label_shape = {label_width},
                      .data_type = dtype,
                      .read = read,
                      .threads = options.threads};
  if (shuffle) {
    source.order = [part, key = seed](int64_t epoch) {
      return ShuffledOrder(part.size(), key, epoch);
    };
  }
  return {std::move(source), batch_size, round_batch ? LastBatch::kRollOver : LastBatch::kPad};
}

}  // namespace

IteratorKind ImageRecordIterator() {
  return MakeIteratorKind<ImageParams>("ImageRecordIter", "Decoded and augmented images.");
}

}  // namespace shoal::capi
