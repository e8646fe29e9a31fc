#include "data/jpeg.h"

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <cmath>

#include "data/corrupt_images.h"

namespace shoal {
namespace {

constexpr int kMaxReduction = DCTSIZE;
// Each scan of a progressive image passes over all of it. Encoders write about ten.
constexpr int kMaxScans = 500;
// Around a box: one pixel to interpolate with, and one since colour is less exact at a crop's edge.
constexpr int kMarginPixels = 2;

// libjpeg allows any exit that does not return, and the destructors below free what it holds.
[[noreturn]] void ThrowError(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  RejectImage("libjpeg: ", message.data());
}

// After most warnings libjpeg makes up the pixels that it lacks.
void ThrowWarning(j_common_ptr codec, int level) {
  constexpr std::array kHarmless = {JWRN_ADOBE_XFORM, JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR,
                                    JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(kHarmless, codec->err->msg_code) == 0) ThrowError(codec);
}

void LimitScans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxScans) {
    RejectImage("it has more than the limit of ", kMaxScans, " scans");
  }
}

// For one image: a second would inherit the tables that it lacks, and so depend on the first.
template <class State>
struct Codec : State {
  Codec() : State{} {
    this->err = jpeg_std_error(&errors);
    errors.error_exit = ThrowError;
    errors.emit_message = ThrowWarning;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }

  jpeg_error_mgr errors{};
};

struct Decoder : Codec<jpeg_decompress_struct> {
  explicit Decoder(std::span<const std::byte> encoded) {
    jpeg_create_decompress(this);
    progress = &monitor;
    jpeg_mem_src(this, reinterpret_cast<const unsigned char*>(encoded.data()), encoded.size());
    jpeg_read_header(this, TRUE);
  }

  jpeg_progress_mgr monitor{.progress_monitor = LimitScans};
};

struct Interval {
  JDIMENSION begin = 0;
  JDIMENSION size = 0;
};

// The reduced pixels, at least one, that are needed for [start, start + length) of the image.
Interval Cover(double start, double length, int reduction, JDIMENSION extent) {
  const double most = extent;
  const double begin = std::clamp(std::floor(start / reduction) - kMarginPixels, 0.0, most - 1);
  const double end =
      std::clamp(std::ceil((start + length) / reduction) + kMarginPixels, begin + 1, most);
  return {static_cast<JDIMENSION>(begin), static_cast<JDIMENSION>(end - begin)};
}

bool HasEndMarker(std::span<const std::byte> encoded) {
  const std::span<const std::byte> end = encoded.last(2);
  return end[0] == std::byte{0xFF} && end[1] == std::byte{JPEG_EOI};
}

// Adobe stores the inks inverted, and other encoders follow it.
void ConvertInksToRgb(const Raster& raster) {
  for (uint8_t* pixel = raster.pixels; pixel != raster.row(raster.height); pixel += 4) {
    for (int channel = 0; channel < 3; ++channel) {
      pixel[channel] = (pixel[channel] * pixel[3] + 127) / 255;
    }
  }
}

// Lets libjpeg write into a vector.
struct Destination : jpeg_destination_mgr {
  explicit Destination(std::vector<std::byte>& target) : jpeg_destination_mgr{}, bytes(target) {
    bytes.clear();
    init_destination = [](j_compress_ptr encoder) { Grow(encoder); };
    empty_output_buffer = Grow;
    term_destination = [](j_compress_ptr encoder) {
      auto& self = *static_cast<Destination*>(encoder->dest);
      self.bytes.resize(self.bytes.size() - self.free_in_buffer);
    };
  }

  static boolean Grow(j_compress_ptr encoder) {
    auto& self = *static_cast<Destination*>(encoder->dest);
    const size_t used = self.bytes.size();
    self.bytes.resize(2 * used + 4096);
    self.next_output_byte = reinterpret_cast<JOCTET*>(&self.bytes[used]);
    self.free_in_buffer = self.bytes.size() - used;
    return TRUE;
  }

  std::vector<std::byte>& bytes;
};

}  // namespace

ImageInfo ReadJpegInfo(std::span<const std::byte> encoded) {
  const Decoder decoder(encoded);
  return {.width = static_cast<int>(decoder.image_width),
          .height = static_cast<int>(decoder.image_height),
          .grey = decoder.num_components == 1};
}

Raster DecodeJpeg(std::span<const std::byte> encoded, const DecodeRequest& request,
                  PixelBuffer& buffer) {
  Decoder decoder(encoded);
  const bool inks = decoder.num_components == 4;
  const int channels = inks ? 3 : request.channels;
  const int reduction = std::min(request.reduction, kMaxReduction);
  decoder.out_color_space = inks ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_EXT_RGBX;
  decoder.scale_num = 1;
  decoder.scale_denom = reduction;
  jpeg_start_decompress(&decoder);

  const Box& box = request.box;
  Interval columns = Cover(box.x, box.width, reduction, decoder.output_width);
  Interval rows = Cover(box.y, box.height, reduction, decoder.output_height);
  // Only its end tells a file that is cut off from one with a trailer.
  const bool to_the_end = !HasEndMarker(encoded);
  if (to_the_end) rows.size = decoder.output_height - rows.begin;
  jpeg_crop_scanline(&decoder, &columns.begin, &columns.size);
  if (rows.begin > 0) jpeg_skip_scanlines(&decoder, rows.begin);

  Raster raster{.channels = channels,
                .width = static_cast<int>(columns.size),
                .height = static_cast<int>(rows.size),
                .left = static_cast<int>(columns.begin) * reduction,
                .top = static_cast<int>(rows.begin) * reduction,
                .reduction = reduction};
  raster.Allocate(buffer);
  for (int row = 0; row < raster.height; ++row) {
    JSAMPROW target = raster.row(row);
    jpeg_read_scanlines(&decoder, &target, 1);
  }
  if (to_the_end) jpeg_finish_decompress(&decoder);
  if (inks) ConvertInksToRgb(raster);
  return raster;
}

void EncodeJpeg(const Raster& raster, int quality, std::vector<std::byte>& encoded) {
  Destination destination(encoded);
  Codec<jpeg_compress_struct> encoder;
  jpeg_create_compress(&encoder);
  encoder.dest = &destination;
  encoder.image_width = raster.width;
  encoder.image_height = raster.height;
  encoder.input_components = raster.pixel_bytes();
  encoder.in_color_space = raster.channels == 1 ? JCS_GRAYSCALE : JCS_EXT_RGBX;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, quality, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  for (int row = 0; row < raster.height; ++row) {
    JSAMPROW source = raster.row(row);
    jpeg_write_scanlines(&encoder, &source, 1);
  }
  jpeg_finish_compress(&encoder);
}

}  // namespace shoal
