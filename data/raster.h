#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace shoal {

// A larger image is refused before it is decoded.
constexpr int64_t kMaxImagePixels = int64_t{1} << 28;
// That a sample or a resized image may have. It is libjpeg's limit.
constexpr int kMaxImageSide = 65500;

struct ImageInfo {
  int width = 0;
  int height = 0;
  bool grey = false;

  friend bool operator==(const ImageInfo&, const ImageInfo&) = default;
};

// A rectangle in an image's pixels, from its top left corner. It may reach past the edges.
struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

// Memory that only grows, and is not cleared.
class PixelBuffer {
 public:
  uint8_t* Reserve(size_t bytes) {
    if (bytes > capacity_) {
      bytes_.reset();
      capacity_ = 0;
      bytes_ = std::make_unique_for_overwrite<uint8_t[]>(bytes + kSlackBytes);
      capacity_ = bytes;
    }
    return bytes_.get();
  }

 private:
  static constexpr size_t kSlackBytes = 4;  // Resample reads the pixel after the last.

  std::unique_ptr<uint8_t[]> bytes_;
  size_t capacity_ = 0;
};

// Decoded pixels in a PixelBuffer: part of an image, perhaps at a lower resolution. A pixel is one
// byte of grey, or red, green, blue and a spare byte.
struct Raster {
  int pixel_bytes() const { return channels == 1 ? 1 : 4; }
  int64_t row_bytes() const { return int64_t{width} * pixel_bytes(); }
  uint8_t* row(int index) const { return pixels + index * row_bytes(); }
  void Allocate(PixelBuffer& buffer) { pixels = buffer.Reserve(height * row_bytes()); }

  uint8_t* pixels = nullptr;
  int channels = 3;
  int width = 0;
  int height = 0;
  // Where it starts in the image, and how many of the image's pixels each of its own spans.
  int left = 0;
  int top = 0;
  int reduction = 1;
};

}  // namespace shoal
