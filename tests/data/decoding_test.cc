#include <zlib.h>

#include <algorithm>
#include <random>

#include "data/corrupt_images.h"
#include "data/image_codec.h"
#include "data/image_kernels.h"
#include "image_samples.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

Floats Whole(const std::string& file, int channels = 3) {
  const ImageInfo image = ReadImageInfo(BytesOf(file));
  return SampleOf(file, {.channels = channels, .height = image.height, .width = image.width});
}

std::vector<JpegKind> JpegKinds() {
  return {{},
          {.across = 1, .down = 1},
          {.down = 1},
          {.across = 1},
          {.progressive = true},
          {.stored = JCS_RGB},
          {.restart_rows = 1}};
}

TEST(Decoding, EveryKindOfJpegGivesItsPicture) {
  const Picture colour = Picture::Waves(101, 77);
  for (const JpegKind& kind : JpegKinds()) {
    EXPECT_THAT(Whole(JpegOf(colour, kind)), Pointwise(FloatNear(8), RgbOf(colour)));
    EXPECT_THAT(Whole(JpegOf(colour, kind), 1), Pointwise(FloatNear(3), LumaOf(RgbOf(colour))));
  }
  const Picture grey = Picture::Waves(33, 47, 1);
  EXPECT_THAT(Whole(JpegOf(grey)), Pointwise(FloatNear(2), RgbOf(grey)));

  const Picture inks = Picture::Waves(101, 77, 4);
  const Floats rgb = Tabulate(3, 77, 101, [&](int channel, int y, int x) {
    return inks.at(y, x, channel) * inks.at(y, x, 3) / 255.0;
  });
  for (const J_COLOR_SPACE stored : {JCS_CMYK, JCS_YCCK}) {
    EXPECT_THAT(Whole(JpegOf(inks, {.stored = stored})), Pointwise(FloatNear(8), rgb));
    EXPECT_THAT(Whole(JpegOf(inks, {.stored = stored}), 1), Pointwise(FloatNear(4), LumaOf(rgb)));
  }
}

TEST(Decoding, EveryKindOfPngGivesItsPictureExactly) {
  for (const int channels : {1, 2, 3, 4}) {
    const Picture picture = Picture::Waves(19, 13, channels);
    for (const PngKind& kind : {PngKind(), {.sixteen_bits = true}, {.interlaced = true}}) {
      EXPECT_EQ(Whole(PngOf(picture, kind)), RgbOf(picture));
      EXPECT_THAT(Whole(PngOf(picture, kind), 1),
                  Pointwise(FloatNear(0.51), LumaOf(RgbOf(picture))));
    }
  }
  EXPECT_THAT(Whole(PngOf({2, 1, 1, {1, 0}}, {.palette = {{1, 2, 3}, {4, 5, 6}}})),
              ElementsAre(4, 1, 5, 2, 6, 3));
}

TEST(Decoding, ACropOfAJpegHasThePixelsOfTheWhole) {
  std::mt19937 random(1);
  Picture noise = Picture::Waves(150, 131);
  std::ranges::generate(noise.bytes, std::ref(random));
  PixelBuffer first;
  PixelBuffer second;
  for (const JpegKind& kind : JpegKinds()) {
    const std::string file = JpegOf(noise, kind);
    for (int trial = 0; trial < 24; ++trial) {
      const int reduction = 1 << trial % 4;
      const auto below = [&](int most) { return static_cast<double>(random() % (10 * most)) / 10; };
      const View view{{150, 131}, {below(110), below(90), 16 + below(40), 16 + below(40)}};
      Floats part(3 * 9 * 11);
      Floats whole(part.size());
      Resample(DecodeImage(BytesOf(file), {3, view.box, reduction}, first), view, {},
               {part.data(), 3, 9, 11});
      Resample(DecodeImage(BytesOf(file), {3, {0, 0, 150, 131}, reduction}, second), view, {},
               {whole.data(), 3, 9, 11});
      ASSERT_THAT(part, Pointwise(FloatNear(1e-3), whole)) << "trial " << trial;
    }
  }
}

TEST(Decoding, ShrinkingFarAveragesFineDetailAndKeepsItsPlace) {
  Picture picture = Picture::Waves(512, 384);
  const Floats expected = Tabulate(3, 12, 16, [&](int channel, int y, int x) {
    return (picture.at(32 * y + 15, 32 * x + 15, channel) +
            picture.at(32 * y + 16, 32 * x + 16, channel)) /
           2.0;
  });
  for (size_t i = 0; i < picture.bytes.size(); ++i)
    picture.bytes[i] += i / 3 % 4 % 3 == 0 ? 25 : -25;
  for (const std::string& file : {JpegOf(picture), PngOf(picture)}) {
    EXPECT_THAT(SampleOf(file, {.height = 12, .width = 16, .resize = 12}),
                Pointwise(FloatNear(4), expected));
  }
}

TEST(Decoding, AFileThatIsCutOffIsCorruptWhereverTheCropLies) {
  const Picture tall = Picture::Waves(8, 120);
  const ImageOptions centre{.height = 8, .width = 8};
  for (const std::string& file : {JpegOf(tall), JpegOf(tall, {.progressive = true}), PngOf(tall)}) {
    for (size_t size = 0; size < file.size(); ++size) {
      ASSERT_THROW(SampleOf(file.substr(0, size), centre), CorruptImage) << size;
    }
    EXPECT_EQ(SampleOf(file + "a trailer", centre), SampleOf(file, centre));
  }
}

TEST(Decoding, DamageGivesAnErrorOrPixels) {
  std::mt19937 random(2);
  const Picture picture = Picture::Waves(40, 40);
  int refused = 0;
  for (const std::string& sound : {JpegOf(picture), JpegOf(picture, {.progressive = true})}) {
    for (int trial = 0; trial < 300; ++trial) {
      std::string file = sound;
      file[random() % file.size()] = static_cast<char>(random());
      try {
        ASSERT_THAT(SampleOf(file, {.height = 4, .width = 4}), Each(FloatNear(127.5, 127.5)));
      } catch (const CorruptImage&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 30);
}

TEST(Decoding, RefusesAnImagePastThePixelLimit) {
  const std::string side = {0, 0, 0x75, 0x30};
  std::string png = PngOf(Picture::Waves(8, 8));
  png.replace(16, 8, side + side);
  const uint32_t check = __builtin_bswap32(crc32(0, reinterpret_cast<Bytef*>(&png[12]), 17));
  png.replace(29, 4, reinterpret_cast<const char*>(&check), 4);
  std::string jpeg = JpegOf(Picture::Waves(8, 8));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, side.substr(2) + side.substr(2));
  for (const std::string& file : {png, jpeg}) {
    EXPECT_THAT([&] { SampleOf(file, {.height = 8, .width = 8}); },
                FailsWith("30000 x 30000 pixels", "limit is 268435456"));
  }
}

}  // namespace
}  // namespace shoal::test
