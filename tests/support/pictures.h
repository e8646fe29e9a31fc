#pragma once

// jpeglib.h needs FILE.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on
#include <png.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "support/scratch.h"

// Image files, made without Shoal's code.

namespace shoal::test {

struct Picture {
  // Smooth waves, which differ with the channel and the seed.
  static Picture Waves(int width, int height, int channels = 3, int seed = 0) {
    Picture picture{width, height, channels};
    for (int i = 0; i < width * height * channels; ++i) {
      const int channel = i % channels;
      const int x = i / channels % width;
      const int y = i / channels / width;
      const double phase = (6.0 + channel) * x / width + (5.0 - channel) * y / height + seed;
      picture.bytes.push_back(static_cast<uint8_t>(128 + 100 * std::sin(phase)));
    }
    return picture;
  }

  uint8_t at(int y, int x, int channel) const {
    return bytes[(y * width + x) * channels + channel];
  }

  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<uint8_t> bytes;
};

struct JpegKind {
  bool progressive = false;
  // Pixels for each sample of colour.
  int across = 2;
  int down = 2;
  J_COLOR_SPACE stored = JCS_UNKNOWN;  // By default, the usual one for the channels.
  int restart_rows = 0;
};

// Four channels are CMYK.
inline std::string JpegOf(Picture picture, const JpegKind& kind = {}) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&encoder);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_width = picture.width;
  encoder.image_height = picture.height;
  encoder.input_components = picture.channels;
  encoder.in_color_space =
      picture.channels == 1 ? JCS_GRAYSCALE : (picture.channels == 3 ? JCS_RGB : JCS_CMYK);
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 98, TRUE);
  encoder.comp_info[0].h_samp_factor = kind.across;
  encoder.comp_info[0].v_samp_factor = kind.down;
  encoder.restart_in_rows = kind.restart_rows;
  if (kind.stored != JCS_UNKNOWN) jpeg_set_colorspace(&encoder, kind.stored);
  if (kind.progressive) jpeg_simple_progression(&encoder);
  jpeg_start_compress(&encoder, TRUE);
  for (int y = 0; y < picture.height; ++y) {
    JSAMPROW row = &picture.bytes[y * picture.width * picture.channels];
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

struct PngKind {
  bool sixteen_bits = false;
  bool interlaced = false;
  std::vector<png_color> palette;  // That one channel indexes. Its first colour is transparent.
};

// Two and four channels end with alpha.
inline std::string PngOf(const Picture& picture, const PngKind& kind = {}) {
  constexpr int kTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                            PNG_COLOR_TYPE_RGBA};
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(bytes, bytes + size);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, picture.width, picture.height, kind.sixteen_bits ? 16 : 8,
               kind.palette.empty() ? kTypes[picture.channels - 1] : PNG_COLOR_TYPE_PALETTE,
               kind.interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  if (!kind.palette.empty()) {
    const png_byte transparent = 0;
    png_set_PLTE(png, info, kind.palette.data(), static_cast<int>(kind.palette.size()));
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  std::vector<uint8_t> bytes;
  for (const uint8_t byte : picture.bytes)
    bytes.insert(bytes.end(), kind.sixteen_bits ? 2 : 1, byte);
  std::vector<png_bytep> rows(picture.height);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = &bytes[y * bytes.size() / rows.size()];
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_IDENTITY, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

inline std::span<const std::byte> BytesOf(const std::string& file) {
  return std::as_bytes(std::span(file));
}

// Makes the folders on its way too.
inline std::string WriteNested(const ScratchFolder& folder, const std::string& name,
                               const std::string& bytes) {
  std::filesystem::create_directories((folder.path() / name).parent_path());
  return folder.Write(name, bytes);
}

}  // namespace shoal::test
