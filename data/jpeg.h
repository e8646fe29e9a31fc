#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "data/image_codec.h"

namespace shoal {

// The part of image_codec.h for JPEG. DecodeJpeg reduces by at most 8, and may give colour for
// grey.
ImageInfo ReadJpegInfo(std::span<const std::byte> encoded);
Raster DecodeJpeg(std::span<const std::byte> encoded, const DecodeRequest& request,
                  PixelBuffer& buffer);

// `quality` is from 1 to 100.
void EncodeJpeg(const Raster& raster, int quality, std::vector<std::byte>& encoded);

}  // namespace shoal
