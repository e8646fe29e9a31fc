#pragma once

#include <array>
#include <cstdint>

namespace shoal {

constexpr int kMaxImageThreads = 1024;

// How an image becomes a sample, in the order of the steps. The names and defaults are those of
// MXNet's ImageRecordIter, where it has them.
struct ImageOptions {
  int channels = 3;  // 1 for grey, or 3 for RGB.
  int height = 0;
  int width = 0;
  int label_width = 1;
  bool ignore_labels = false;  // Then a record may have any number, and none is written.

  int resize = 0;  // If above 0, the length that the shorter side is scaled to.
  // If above 0, and without `resize`, an image shrinks to at most this many times the sample's
  // size.
  double max_oversize = 0;
  int pad = 0;  // On every side.
  int fill_value = 255;

  // The crop is central unless one of these is set. An image that is too small for it is enlarged.
  bool rand_crop = false;
  bool random_resized_crop = false;  // A part of random area and aspect, scaled to the sample.
  double min_random_area = 1;
  double max_random_area = 1;
  double min_aspect_ratio = 1;
  double max_aspect_ratio = 1;

  bool rand_mirror = false;
  bool mirror = false;

  // Each multiplies its quality by a factor from 1 - x to 1 + x.
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;

  // A value is (pixel - mean) * scale / std, with pixels from 0 to 255. Grey uses the first of
  // each.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> std = {1, 1, 1};
  float scale = 1;

  uint64_t seed = 0;
  int threads = 1;  // That fill a batch.

  // A sound image, drawn at random, takes the place of a corrupt one, or with
  // `blank_corrupt_images` zeros and the label kPaddingLabel.
  int64_t max_corrupt_images = 0;
  bool blank_corrupt_images = false;
};

}  // namespace shoal
