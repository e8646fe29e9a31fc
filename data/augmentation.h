#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "data/image_options.h"
#include "data/raster.h"
#include "engine/random.h"

namespace shoal {

// The random numbers of one sample in one epoch.
class SampleDraws {
 public:
  SampleDraws(uint64_t seed, int64_t epoch, int64_t index);

  double Between(double least, double most);
  // From 0 to count - 1.
  int64_t Below(int64_t count);

 private:
  uint32_t NextWord();

  RandomStream stream_;
  uint32_t sample_;
  uint32_t num_drawn_ = 0;
  philox4x32_ctr_t block_{};
};

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;
};

// Keeps the aspect, and rounds down as MXNet does.
ImageSize WithShorterSide(const ImageInfo& image, int side);

// Resizing, padding and cropping come to one box in the image, which is scaled once.
Box ChooseBox(const ImageInfo& image, const ImageOptions& options, SampleDraws& draws);

// Decodes what it needs of the image, and writes the sample. Throws CorruptImage.
void MakeSample(std::span<const std::byte> encoded, const ImageOptions& options, SampleDraws& draws,
                std::span<float> values);

}  // namespace shoal
