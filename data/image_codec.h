#pragma once

#include <cstddef>
#include <span>

#include "data/raster.h"

namespace shoal {

// These read JPEG and PNG, and throw CorruptImage.

// Call it first: it refuses an image of more than kMaxImagePixels.
ImageInfo ReadImageInfo(std::span<const std::byte> encoded);

struct DecodeRequest {
  int channels = 3;
  Box box;            // The result covers at least this, as far as the image does.
  int reduction = 1;  // A power of two.
};

// Transparency is dropped. Damage below the box may go unnoticed, but a cut-off file does not.
Raster DecodeImage(std::span<const std::byte> encoded, const DecodeRequest& request,
                   PixelBuffer& buffer);

// The greatest reduction that leaves the box at least that many pixels.
int ReductionFor(const Box& box, int width, int height);

}  // namespace shoal
