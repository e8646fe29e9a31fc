#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "data/augmentation.h"
#include "support/pictures.h"

// The samples that Shoal makes of image files, and what they should be.

namespace shoal::test {

using Floats = std::vector<float>;

inline Floats SampleOf(const std::string& file, const ImageOptions& options, int64_t index = 0) {
  Floats values(options.channels * options.height * options.width, NAN);
  SampleDraws draws(options.seed, 0, index);
  MakeSample(BytesOf(file), options, draws, values);
  return values;
}

// Calls value(channel, y, x) for each value of a sample.
template <class Function>
Floats Tabulate(int channels, int height, int width, const Function& value) {
  Floats values;
  for (int i = 0; i < channels * height * width; ++i) {
    values.push_back(value(i / width / height, i / width % height, i % width));
  }
  return values;
}

inline Floats RgbOf(const Picture& picture) {
  return Tabulate(3, picture.height, picture.width, [&](int channel, int y, int x) {
    return picture.at(y, x, picture.channels < 3 ? 0 : channel);
  });
}

inline Floats LumaOf(const Floats& rgb) {
  Floats luma(rgb.size() / 3);
  for (size_t i = 0; i < luma.size(); ++i) {
    luma[i] = 0.299F * rgb[i] + 0.587F * rgb[luma.size() + i] + 0.114F * rgb[2 * luma.size() + i];
  }
  return luma;
}

}  // namespace shoal::test
