#include "data/augmentation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "data/image_codec.h"
#include "data/image_kernels.h"

namespace shoal {
namespace {

// Of the numbers for shuffling, those of subject 0 order the samples.
constexpr uint32_t kAugmentationSubject = 1;
constexpr int kCropAttempts = 10;

double Ratio(int64_t numerator, int64_t denominator) {
  return static_cast<double>(numerator) / static_cast<double>(denominator);
}

Box BoxOf(int64_t x, int64_t y, ImageSize size) {
  return {static_cast<double>(x), static_cast<double>(y), static_cast<double>(size.width),
          static_cast<double>(size.height)};
}

// The same part of an image, once that has been scaled from one size to another.
Box Rescale(const Box& box, ImageSize from, ImageSize to) {
  const double across = Ratio(to.width, from.width);
  const double down = Ratio(to.height, from.height);
  return {box.x * across, box.y * down, box.width * across, box.height * down};
}

// How many times the sample fits into that size.
double Oversize(ImageSize size, const ImageOptions& options) {
  return std::min(Ratio(size.width, options.width), Ratio(size.height, options.height));
}

bool VariesCropSize(const ImageOptions& options) {
  return options.random_resized_crop &&
         (options.min_random_area != 1 || options.max_random_area != 1 ||
          options.min_aspect_ratio != 1 || options.max_aspect_ratio != 1);
}

ImageSize Resized(const ImageInfo& image, const ImageOptions& options) {
  if (options.resize > 0) return WithShorterSide(image, options.resize);
  const ImageSize size{image.width, image.height};
  if (options.max_oversize <= 0 || VariesCropSize(options)) return size;
  const double excess = std::max(1.0, Oversize(size, options) / options.max_oversize);
  return {std::llround(image.width / excess), std::llround(image.height / excess)};
}

Box CropOfRandomSize(ImageSize size, const ImageOptions& options, SampleDraws& draws) {
  const auto width = static_cast<double>(size.width);
  const auto height = static_cast<double>(size.height);
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const double area =
        width * height * draws.Between(options.min_random_area, options.max_random_area);
    const double aspect = draws.Between(options.min_aspect_ratio, options.max_aspect_ratio);
    ImageSize crop{std::llround(std::sqrt(area * aspect)), std::llround(std::sqrt(area / aspect))};
    if (draws.Below(2) == 1) std::swap(crop.width, crop.height);
    if (std::min(crop.width, crop.height) < 1) continue;
    if (crop.width > size.width || crop.height > size.height) continue;
    const int64_t x = draws.Below(size.width - crop.width + 1);
    return BoxOf(x, draws.Below(size.height - crop.height + 1), crop);
  }
  const double across = options.width * Oversize(size, options);
  const double down = options.height * Oversize(size, options);
  return {(width - across) / 2, (height - down) / 2, across, down};
}

Box CropOfSampleSize(ImageSize size, const ImageOptions& options, SampleDraws& draws) {
  const ImageSize crop{options.width, options.height};
  ImageSize enlarged = size;
  if (enlarged.height < crop.height) {
    enlarged = {crop.height * enlarged.width / enlarged.height, crop.height};
  }
  if (enlarged.width < crop.width) {
    enlarged = {crop.width, crop.width * enlarged.height / enlarged.width};
  }
  const auto place = [&](int64_t room) {
    return options.rand_crop ? draws.Below(room + 1) : room / 2;
  };
  const int64_t x = place(enlarged.width - crop.width);
  return Rescale(BoxOf(x, place(enlarged.height - crop.height), crop), enlarged, size);
}

// In a random order, since values that leave the range of pixels are clipped after each.
void Jitter(const Planes& planes, const ImageOptions& options, SampleDraws& draws) {
  std::array steps = {std::pair(&ScaleBrightness, options.brightness),
                      std::pair(&ScaleContrast, options.contrast),
                      std::pair(&ScaleSaturation, options.saturation)};
  for (int64_t last = std::ssize(steps) - 1; last > 0; --last) {
    std::swap(steps[last], steps[draws.Below(last + 1)]);
  }
  for (const auto& [scale, range] : steps) {
    if (range > 0) scale(planes, static_cast<float>(draws.Between(1 - range, 1 + range)));
  }
}

PixelScaling NormalizationOf(const ImageOptions& options) {
  PixelScaling normalization{.mean = options.mean};
  for (int channel = 0; channel < options.channels; ++channel) {
    normalization.factor[channel] = options.scale / options.std[channel];
  }
  return normalization;
}

}  // namespace

SampleDraws::SampleDraws(uint64_t seed, int64_t epoch, int64_t index)
    : stream_{seed, RandomPurpose::kShuffle, kAugmentationSubject, static_cast<uint32_t>(epoch)},
      sample_(index) {}

uint32_t SampleDraws::NextWord() {
  if (num_drawn_ % 4 == 0) block_ = stream_.Bits(sample_, num_drawn_ / 4);
  return block_.v[num_drawn_++ % 4];
}

double SampleDraws::Between(double least, double most) {
  return least + (most - least) * UniformFromBits(NextWord());
}

int64_t SampleDraws::Below(int64_t count) {
  const uint64_t high = NextWord();
  return static_cast<int64_t>((high << 32U | NextWord()) % count);
}

ImageSize WithShorterSide(const ImageInfo& image, int side) {
  const int shorter = std::min(image.width, image.height);
  return {int64_t{side} * image.width / shorter, int64_t{side} * image.height / shorter};
}

Box ChooseBox(const ImageInfo& image, const ImageOptions& options, SampleDraws& draws) {
  const ImageSize resized = Resized(image, options);
  const ImageSize padded{resized.width + 2 * options.pad, resized.height + 2 * options.pad};
  Box box = (VariesCropSize(options) ? CropOfRandomSize : CropOfSampleSize)(padded, options, draws);
  box.x -= options.pad;
  box.y -= options.pad;
  return Rescale(box, resized, {image.width, image.height});
}

void MakeSample(std::span<const std::byte> encoded, const ImageOptions& options, SampleDraws& draws,
                std::span<float> values) {
  thread_local PixelBuffer buffer;
  const ImageInfo image = ReadImageInfo(encoded);
  const View view{.image = image,
                  .box = ChooseBox(image, options, draws),
                  .mirrored = options.mirror || (options.rand_mirror && draws.Below(2) == 1),
                  .fill_value = static_cast<float>(options.fill_value)};
  const int reduction = ReductionFor(view.box, options.width, options.height);
  const Raster raster = DecodeImage(encoded, {options.channels, view.box, reduction}, buffer);
  const Planes planes{values.data(), options.channels, options.height, options.width};
  if (options.brightness == 0 && options.contrast == 0 && options.saturation == 0) {
    return Resample(raster, view, NormalizationOf(options), planes);
  }
  Resample(raster, view, {}, planes);
  Jitter(planes, options, draws);
  Normalize(planes, NormalizationOf(options));
}

}  // namespace shoal
