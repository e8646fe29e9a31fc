#include "data/augmentation.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "data/image_codec.h"
#include "data/image_kernels.h"
#include "image_samples.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

TEST(Augmentation, ResamplingIsBilinearWithFillOutsideTheImage) {
  std::mt19937 random(3);
  const auto between = [&](double least, double most) {
    return std::uniform_real_distribution(least, most)(random);
  };
  PixelBuffer buffer;
  for (int trial = 0; trial < 100; ++trial) {
    const int channels = trial % 2 == 0 ? 3 : 1;
    Picture picture = Picture::Waves(1 + trial % 23, 1 + trial % 17, channels);
    std::ranges::generate(picture.bytes, std::ref(random));
    const Box box{between(-4, 8), between(-4, 8), between(1, 25), between(1, 25)};
    const View view{{picture.width, picture.height}, box, trial % 3 == 0, 77};
    const auto expected = Tabulate(channels, 7, 21, [&](int channel, int row, int column) {
      const double x = box.x + ((view.mirrored ? 20 - column : column) + 0.5) * box.width / 21;
      const double y = box.y + (row + 0.5) * box.height / 7;
      if (x < 0 || y < 0 || x >= picture.width || y >= picture.height) return (77.0 - channel) * 2;
      double sum = 0;
      for (const double v : {std::floor(y - 0.5), std::floor(y + 0.5)}) {
        for (const double u : {std::floor(x - 0.5), std::floor(x + 0.5)}) {
          sum += (1 - std::abs(u + 0.5 - x)) * (1 - std::abs(v + 0.5 - y)) *
                 picture.at(std::clamp<int>(v, 0, picture.height - 1),
                            std::clamp<int>(u, 0, picture.width - 1), channel);
        }
      }
      return (sum - channel) * 2;
    });
    Floats values(expected.size());
    Resample(DecodeImage(BytesOf(PngOf(picture)), {channels, box}, buffer), view,
             {{0, 1, 2}, {2, 2, 2}}, {values.data(), channels, 7, 21});
    ASSERT_THAT(values, Pointwise(FloatNear(1e-3), expected)) << "trial " << trial;
  }
}

TEST(Augmentation, RandomCropsAndMirrorsTakeEveryPlace) {
  const Picture picture = Picture::Waves(5, 4, 1);
  std::set<Floats> expected;
  for (int place = 0; place < 18; ++place) {
    expected.insert(Tabulate(1, 4, 5, [&](int, int row, int column) {
      const int x = (place < 9 ? column : 4 - column) + place % 3 - 1;
      const int y = row + place / 3 % 3 - 1;
      return x < 0 || y < 0 || x >= 5 || y >= 4 ? 9 : picture.at(y, x, 0);
    }));
  }
  const ImageOptions options{.channels = 1,
                             .height = 4,
                             .width = 5,
                             .pad = 1,
                             .fill_value = 9,
                             .rand_crop = true,
                             .rand_mirror = true};
  std::set<Floats> seen;
  for (int index = 0; index < 300; ++index) seen.insert(SampleOf(PngOf(picture), options, index));
  EXPECT_EQ(seen, expected);
}

TEST(Augmentation, ResizedCropsFillTheirRangesAndStayInTheImage) {
  const ImageOptions options{.height = 224,
                             .width = 224,
                             .random_resized_crop = true,
                             .min_random_area = 0.1,
                             .max_random_area = 0.5,
                             .min_aspect_ratio = 0.75,
                             .max_aspect_ratio = 4.0 / 3};
  std::set<double> areas;
  std::set<double> aspects;
  for (int index = 0; index < 2000; ++index) {
    SampleDraws draws(0, 0, index);
    const Box box = ChooseBox({1000, 800}, options, draws);
    ASSERT_TRUE(box.x >= 0 && box.y >= 0 && box.x + box.width <= 1000 && box.y + box.height <= 800);
    areas.insert(box.width * box.height / 800'000);
    aspects.insert(box.width / box.height);
  }
  EXPECT_NEAR(*areas.begin(), 0.1, 0.005);
  EXPECT_NEAR(*areas.rbegin(), 0.5, 0.005);
  EXPECT_NEAR(*aspects.begin(), 0.75, 0.01);
  EXPECT_NEAR(*aspects.rbegin(), 4.0 / 3, 0.01);
}

TEST(Augmentation, OnlyAnOversizedImageShrinks) {
  const auto crop_side = [](int width, int height) {
    SampleDraws draws(0, 0, 0);
    return ChooseBox({width, height}, {.height = 224, .width = 224, .max_oversize = 8.0 / 7}, draws)
        .height;
  };
  EXPECT_DOUBLE_EQ(crop_side(341, 256), 224);
  EXPECT_DOUBLE_EQ(crop_side(4000, 2560), 2240);
  EXPECT_DOUBLE_EQ(crop_side(300, 100), 100);
}

TEST(Augmentation, EachJitterScalesAroundItsCentreByAFactorInItsRange) {
  const Picture picture = Picture::Waves(12, 9);
  const Floats rgb = RgbOf(picture);
  const Floats luma = LumaOf(rgb);
  const float mean = std::accumulate(luma.begin(), luma.end(), 0.0F) / (12 * 9);
  for (const auto quality :
       {&ImageOptions::brightness, &ImageOptions::contrast, &ImageOptions::saturation}) {
    const auto centre = [&](size_t i) {
      if (quality == &ImageOptions::saturation) return luma[i % luma.size()];
      return quality == &ImageOptions::contrast ? mean : 0;
    };
    ImageOptions options{
        .height = 9, .width = 12, .mean = {10, 10, 10}, .std = {4, 4, 4}, .scale = 2};
    options.*quality = 0.4;
    size_t probe = 0;  // Far from its centre, and too grey to be clipped.
    const auto reach = [&](size_t i) {
      return std::abs(rgb[i] - 128) < 40 ? std::abs(rgb[i] - centre(i)) : 0;
    };
    for (size_t i = 0; i < rgb.size(); ++i) probe = reach(i) > reach(probe) ? i : probe;
    std::set<float> factors;
    for (int index = 0; index < 100; ++index) {
      const Floats values = SampleOf(PngOf(picture), options, index);
      const float factor = (2 * values[probe] + 10 - centre(probe)) / (rgb[probe] - centre(probe));
      for (size_t i = 0; i < rgb.size(); ++i) {
        const float pixel = std::clamp(centre(i) + factor * (rgb[i] - centre(i)), 0.0F, 255.0F);
        ASSERT_NEAR(values[i], (pixel - 10) / 2, 0.02);
      }
      factors.insert(factor);
    }
    EXPECT_NEAR(*factors.begin(), 0.63, 0.03);
    EXPECT_NEAR(*factors.rbegin(), 1.37, 0.03);
  }
}

}  // namespace
}  // namespace shoal::test
