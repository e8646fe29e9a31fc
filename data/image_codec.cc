#include "data/image_codec.h"

#include <png.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>
#include <string_view>

#include "data/corrupt_images.h"
#include "data/jpeg.h"

namespace shoal {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::span<const std::byte> encoded) : rest_(encoded) {
    if (state_.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(state_.png, &rest_, Take);
    // Text and colour profiles go unused, and may unpack to any size.
    png_set_keep_unknown_chunks(state_.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(state_.png, state_.info);
  }

  ImageInfo info() const {
    return {.width = static_cast<int>(png_get_image_width(state_.png, state_.info)),
            .height = static_cast<int>(png_get_image_height(state_.png, state_.info)),
            .grey = (png_get_color_type(state_.png, state_.info) & PNG_COLOR_MASK_COLOR) == 0};
  }

  // All of it. A colour image stays in colour.
  Raster Decode(int channels, PixelBuffer& buffer) const {
    png_structp png = state_.png;
    const ImageInfo image = info();
    Raster raster{
        .channels = image.grey ? channels : 3, .width = image.width, .height = image.height};
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    if (raster.channels == 3) {
      png_set_gray_to_rgb(png);
      png_set_filler(png, 0, PNG_FILLER_AFTER);
    }
    const int passes = png_set_interlace_handling(png);
    raster.Allocate(buffer);
    for (int pass = 0; pass < passes; ++pass) {
      for (int row = 0; row < raster.height; ++row) png_read_row(png, raster.row(row), nullptr);
    }
    png_read_end(png, nullptr);
    return raster;
  }

 private:
  // libpng allows any exit from an error that does not return.
  struct State {
    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() { png_destroy_read_struct(&png, &info, nullptr); }

    png_structp png = png_create_read_struct(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_structp, png_const_charp message) { RejectImage("libpng: ", message); },
        [](png_structp, png_const_charp) {});
    png_infop info = png_create_info_struct(png);
  };

  static void Take(png_structp png, png_bytep target, size_t bytes) {
    auto& rest = *static_cast<std::span<const std::byte>*>(png_get_io_ptr(png));
    if (bytes > rest.size()) png_error(png, "the file is cut off");
    std::memcpy(target, rest.data(), bytes);
    rest = rest.subspan(bytes);
  }

  std::span<const std::byte> rest_;
  State state_;
};

// Otherwise it is PNG.
bool IsJpeg(std::span<const std::byte> encoded) {
  const std::string_view bytes(reinterpret_cast<const char*>(encoded.data()), encoded.size());
  if (bytes.starts_with("\xFF\xD8")) return true;
  if (bytes.starts_with("\x89PNG")) return false;
  RejectImage(bytes.empty() ? "the image is empty" : "the image is neither JPEG nor PNG");
}

// With the weights of JPEG's luma.
void ConvertToGrey(Raster& raster) {
  const int64_t count = int64_t{raster.width} * raster.height;
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t* rgb = raster.pixels + 4 * i;
    raster.pixels[i] = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16;
  }
  raster.channels = 1;
}

// Averages squares of four pixels, in place.
void Halve(Raster& raster) {
  const Raster full = raster;
  const int step = full.pixel_bytes();
  raster.width = (full.width + 1) / 2;
  raster.height = (full.height + 1) / 2;
  raster.reduction *= 2;
  uint8_t* target = raster.pixels;
  for (int y = 0; y < full.height; y += 2) {
    const uint8_t* upper = full.row(y);
    const uint8_t* lower = full.row(std::min(y + 1, full.height - 1));
    for (int x = 0; x < full.width; x += 2) {
      const int next = x + 1 < full.width ? step : 0;
      for (int at = x * step; at < (x + 1) * step; ++at) {
        *target++ = (upper[at] + upper[at + next] + lower[at] + lower[at + next] + 2) / 4;
      }
    }
  }
}

}  // namespace

ImageInfo ReadImageInfo(std::span<const std::byte> encoded) {
  const ImageInfo info = IsJpeg(encoded) ? ReadJpegInfo(encoded) : PngDecoder(encoded).info();
  if (int64_t{info.width} * info.height > kMaxImagePixels) {
    RejectImage("the image has ", info.width, " x ", info.height, " pixels; the limit is ",
                kMaxImagePixels);
  }
  return info;
}

Raster DecodeImage(std::span<const std::byte> encoded, const DecodeRequest& request,
                   PixelBuffer& buffer) {
  Raster raster = IsJpeg(encoded) ? DecodeJpeg(encoded, request, buffer)
                                  : PngDecoder(encoded).Decode(request.channels, buffer);
  if (raster.channels != request.channels) ConvertToGrey(raster);
  while (raster.reduction < request.reduction) Halve(raster);
  return raster;
}

int ReductionFor(const Box& box, int width, int height) {
  const double most = std::min(box.width / width, box.height / height);
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp<double>(most, 1, kMaxImageSide))));
}

}  // namespace shoal
