#pragma once

#include <array>
#include <cstdint>

#include "data/raster.h"

namespace shoal {

// A sample's values, as (channels, height, width).
struct Planes {
  int64_t plane_size() const { return int64_t{height} * width; }
  float* plane(int channel) const { return values + channel * plane_size(); }

  float* values = nullptr;
  int channels = 0;
  int height = 0;
  int width = 0;
};

// A value is (pixel - mean) * factor.
struct PixelScaling {
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> factor = {1, 1, 1};
};

// What a sample shows of an image.
struct View {
  ImageInfo image;
  Box box;
  bool mirrored = false;
  float fill_value = 0;  // Of the pixels outside the image.
};

// Scales the view to the planes by bilinear interpolation. The raster covers the view's box.
void Resample(const Raster& raster, const View& view, const PixelScaling& normalization,
              const Planes& planes);

// These take values from 0 to 255. The first three keep them there, and a factor of 1 keeps them.
void ScaleBrightness(const Planes& planes, float factor);
void ScaleContrast(const Planes& planes, float factor);
void ScaleSaturation(const Planes& planes, float factor);
void Normalize(const Planes& planes, const PixelScaling& normalization);
Raster RoundToPixels(const Planes& planes, PixelBuffer& buffer);

}  // namespace shoal
