#include <zlib.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <set>

#include "data/augmentation.h"
#include "data/batch_loader.h"
#include "data/image_codec.h"
#include "data/image_dataset.h"
#include "data/image_kernels.h"
#include "support/expect.h"
#include "support/pictures.h"

namespace shoal::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Floats = std::vector<float>;

Floats SampleOf(const std::string& file, const ImageOptions& options, int64_t index = 0) {
  Floats values(options.channels * options.height * options.width, NAN);
  SampleDraws draws(options.seed, 0, index);
  MakeSample(BytesOf(file), options, draws, values);
  return values;
}

Floats Whole(const std::string& file, int channels = 3) {
  const ImageInfo image = ReadImageInfo(BytesOf(file));
  return SampleOf(file, {.channels = channels, .height = image.height, .width = image.width});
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

Floats RgbOf(const Picture& picture) {
  return Tabulate(3, picture.height, picture.width, [&](int channel, int y, int x) {
    return picture.at(y, x, picture.channels < 3 ? 0 : channel);
  });
}

Floats LumaOf(const Floats& rgb) {
  Floats luma(rgb.size() / 3);
  for (size_t i = 0; i < luma.size(); ++i) {
    luma[i] = 0.299F * rgb[i] + 0.587F * rgb[luma.size() + i] + 0.114F * rgb[2 * luma.size() + i];
  }
  return luma;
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

std::string Words(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), 4 * words.size()};
}

constexpr uint32_t kMagic = 0xCED7230A;
constexpr uint32_t kOne = 0x3F800000;

ImageRecord RecordOf(uint64_t id, const Floats& labels, const std::string& image) {
  return {id, labels, {BytesOf(image).begin(), BytesOf(image).end()}};
}

std::string ImageOf(const ImageRecord& record) {
  return {reinterpret_cast<const char*>(record.image().data()), record.image().size()};
}

class Images : public testing::Test {
 protected:
  std::string Pack(const std::vector<ImageRecord>& records) const {
    RecordWriter writer(folder_ / "a.rec", folder_ / "a.idx");
    for (const ImageRecord& record : records) writer.Write(record);
    writer.Commit();
    return folder_ / "a.rec";
  }

  // Record i has the label i.
  std::shared_ptr<const ImageSource> Numbered(int count, const std::set<int>& corrupt = {}) const {
    std::vector<ImageRecord> records(count);
    for (int i = 0; i < count; ++i) {
      const std::string file = JpegOf(Picture::Waves(20 + i, 30, 3, i));
      records[i] = RecordOf(100 + i, {static_cast<float>(i)}, corrupt.contains(i) ? "junk" : file);
    }
    return OpenImageSource(Pack(records));
  }

  // Opens a .rec of these bytes, with an .idx if its text is not empty, and reads all of it.
  auto Reading(const std::string& records, const std::string& index = "") const {
    return [=, this] {
      const RecordFile file(folder_.Write("b.rec", records),
                            index.empty() ? "" : folder_.Write("b.idx", index));
      ImageRecord record;
      for (int64_t i = 0; i < file.size(); ++i) file.Read(i, record);
    };
  }

  const ScratchFolder& folder() const { return folder_; }

 private:
  ScratchFolder folder_;
};

TEST_F(Images, ReadsTheSampleOfDmlc) {
  const auto path = SharedData("recordio/dmlc_sample.rec");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "there is no " << path;
  const RecordFile file(path);
  ASSERT_EQ(file.size(), 10);
  ImageRecord record;
  for (int i = 0; i < file.size(); ++i) {
    file.Read(i, record);
    std::string expected;
    for (int line = 0; line < 10; ++line) expected += StrCat(i + 1, '\n');
    EXPECT_EQ(record.id, i + 1);
    EXPECT_THAT(record.labels, ElementsAre((i + 1) % 2));
    EXPECT_EQ(ImageOf(record), expected);
  }
}

TEST_F(Images, ARecordIsCutAtEachAlignedMagicNumber) {
  Pack({RecordOf(7, {1}, Words({kMagic, kMagic, 5}) + "x" + Words({kMagic}))});
  EXPECT_EQ(folder().Read("a.rec"), Words({kMagic, 1U << 29 | 24, 0, kOne, 7, 0, 0, 0, kMagic,
                                           2U << 29, kMagic, 3U << 29 | 9, 5}) +
                                        "x" + Words({kMagic}) + std::string(3, '\0'));
  EXPECT_EQ(folder().Read("a.idx"), "7\t0\n");
}

TEST_F(Images, RecordsComeBackWithAndWithoutTheirIndex) {
  std::mt19937 random(4);
  const auto word = [&] {
    return random() % 3 == 0 ? kMagic : static_cast<uint32_t>(random() % kOne);
  };
  std::vector<ImageRecord> records(200);
  for (ImageRecord& record : records) {
    std::string image;
    for (size_t count = random() % 90; count > 0; --count) image += Words({word()});
    Floats labels(1 + random() % 2 * (random() % 100));
    for (float& label : labels) label = std::bit_cast<float>(word());
    record = RecordOf(word(), labels, image + std::string(random() % 4, 'x'));
  }
  const std::string path = Pack(records);
  for (const std::string& index : {folder() / "a.idx", std::string()}) {
    const RecordFile file(path, index);
    ASSERT_EQ(file.size(), 200);
    for (int64_t i = 0; i < file.size(); ++i) {
      ImageRecord record;
      file.ReadLabels(i, record);
      ASSERT_EQ(record.labels, records[i].labels);
      file.Read(i, record);
      ASSERT_EQ(record.id, records[i].id);
      ASSERT_EQ(record.labels, records[i].labels);
      ASSERT_EQ(ImageOf(record), ImageOf(records[i]));
    }
  }
}

TEST_F(Images, ADamagedRecNamesItsRecordAndByte) {
  const std::string header = Words({0, kOne, 7, 0, 0, 0});
  const std::string one = Words({kMagic, 24}) + header;
  const char* second = "b.rec\", record 1 (counting from 0) at byte 32";
  for (size_t size = 1; size < one.size(); ++size) {
    EXPECT_THAT(Reading(one + one.substr(0, size)), FailsWith(second, "cut off"));
    EXPECT_THAT(Reading(one + one.substr(0, size), "0\t0\n1\t32\n"), FailsWith(second, "cut off"));
  }
  EXPECT_THAT(Reading(""), FailsWith("is empty"));
  EXPECT_THAT(Reading("some other file"), FailsWith("not a .rec"));
  EXPECT_THAT(Reading(one + header), FailsWith(second, "magic number"));
  EXPECT_THAT(Reading(one + Words({kMagic, 500'000'000})), FailsWith(second, "500000000 bytes"));
  EXPECT_THAT(Reading(one + Words({kMagic, 4, 0})), FailsWith(second, "header"));
  EXPECT_THAT(Reading(one + Words({kMagic, 3U << 29 | 24}) + header), FailsWith(second, "start"));
  EXPECT_THAT(Reading(one + Words({kMagic, 1U << 29}) + one), FailsWith(second, "continue"));
  EXPECT_THAT(Reading(one + Words({kMagic, 24, ~0U, 0, 0, 0, 0, 0})),
              FailsWith(second, "4294967295 labels"));

  const std::string three = one + one + one;
  EXPECT_THAT(Reading(three, "0\t0\n1\t32\n"), FailsWith(second, "b.idx", "every record"));
  EXPECT_THAT(Reading(three, "0\t0\n2\t64\n"), FailsWith("record 0", "b.idx", "every record"));
  EXPECT_THAT(Reading(three, "1\t32\n2\t64\n"), FailsWith("b.idx", "byte 0"));
  EXPECT_THAT(Reading(three, "0\t0\n1\t36\n"), FailsWith("byte 36", "not its index"));
  EXPECT_THAT(Reading(three, "0\t0\n1\t96\n"), FailsWith("byte 96", "cut off"));
  EXPECT_THAT(Reading(three, "0\t0\n1\t0\n"), FailsWith("offset 0 twice"));
  EXPECT_THAT(Reading(three, "0\t0\n\n1\t-32\n"), FailsWith("b.idx\", line 3", "-32"));
}

TEST(ImageLists, FilesAsPeopleSaveThemGiveTheSameRows) {
  for (const char* text :
       {"4\t1\t0.5\tmy cats/a, b.jpg\n9\t2.000000\t-3\tc.png",
        "\uFEFF4.0\t1\t0.5\tmy cats/a, b.jpg\r\n\r\n\t\t\r\n9\t2\t-3\tc.png\t\r\n",
        "Pets of 2020\nindex;a;b;path\n4;1;0.5;my cats\\a, b.jpg\r# More\r9;2;-3;c.png;\r",
        "\"4\",\"1\",\"0.5\",\"my cats/a, b.jpg\"\n9 , 2 , -3 , c.png\n,,,\n",
        " 4  1  0.5  my cats/a, b.jpg\n 9 2 -3 c.png \n"}) {
    const ImageList list = ImageList::Parse(text, "a.lst");
    std::string clean;
    for (int64_t row = 0; row < list.size(); ++row) {
      clean += FormatListLine(list.id(row), list.labels(row), list.path(row));
    }
    EXPECT_EQ(clean, "4\t1\t0.5\tmy cats/a, b.jpg\n9\t2\t-3\tc.png\n");
  }
  EXPECT_THAT(ParseRecordIndex("\xEF\xBB\xBFkey,offset\r\nb,32.0\r\n\r\na 0\r\n", "a.idx"),
              ElementsAre(0, 32));
}

TEST(ImageLists, ABadLineIsNamed) {
  const auto parsing = [](const std::string& text) {
    return [=] { ImageList::Parse(text, "a.lst"); };
  };
  const std::string first = "0\t1\ta.jpg\n";
  EXPECT_THAT(parsing(first + "1\tb.jpg"), FailsWith("a.lst\", line 2", "an index, a label"));
  EXPECT_THAT(parsing(first + "1\tcat\tb.jpg"), FailsWith("line 2", "label is \"cat\""));
  EXPECT_THAT(parsing(first + "1\t1\t0,5\tb.jpg"), FailsWith("line 2", "label is \"0,5\""));
  EXPECT_THAT(parsing(first + "1\tnan\tb.jpg"), FailsWith("line 2", "label is \"nan\""));
  EXPECT_THAT(parsing(first + "1\t1\t2\tb.jpg"), FailsWith("line 2", "2 labels, but line 1 has 1"));
  EXPECT_THAT(parsing(first + "1\t1\t\033[2J.jpg"), FailsWith("line 2", "\\x1b[2J"));
  EXPECT_THAT(parsing("x\t1\tb.jpg\n" + first), FailsWith("line 1", "index is \"x\""));
  EXPECT_THAT(parsing("\xFF\xFE" + first), FailsWith("UTF-16"));
  EXPECT_THAT(parsing("\n"), FailsWith("has no line"));
}

TEST_F(Images, SubfoldersAreClassesInSortedOrder) {
  for (const char* name : {"b/2.JPG", "b/deep/1.png", "b/._2.JPG", "b/notes.txt", "a/3.jpeg",
                           "c/.keep", ".cache/4.jpg", "__MACOSX/5.jpg"}) {
    WriteNested(folder(), name, "");
  }
  const auto rows = [&](const std::vector<std::string>& classes) {
    const ImageList list = ImageList::OfFolder(folder().path(), classes);
    std::string text = StrCat(list.classes().size(), " classes:");
    for (int64_t row = 0; row < list.size(); ++row)
      text += StrCat(" ", list.path(row), "=", list.labels(row)[0]);
    return text;
  };
  EXPECT_EQ(rows({}), "3 classes: a/3.jpeg=0 b/2.JPG=1 b/deep/1.png=1");
  EXPECT_EQ(rows({"0", "a", "ab", "b", "c"}), "5 classes: a/3.jpeg=1 b/2.JPG=3 b/deep/1.png=3");
  EXPECT_THAT([&] { rows({"a", "B", "c"}); }, FailsWith("not a class", "did you mean 'B'"));
  EXPECT_THAT([&] { OpenImageSource(folder() / "a"); }, FailsWith("a subfolder for each class"));
  EXPECT_THAT([&] { OpenImageSource(folder() / "none/"); }, FailsWith("none/", "No such file"));
}

// The values of an epoch, as its workers would put them together.
Floats LoadEpoch(const std::shared_ptr<const Dataset>& images, int workers, int64_t epoch) {
  Floats values;
  const Sharding steps{images->size(), 6};
  for (int64_t step = 0; step < steps.steps_per_epoch(); ++step) {
    for (int rank = 0; rank < workers; ++rank) {
      BatchLoader loader(images, {images->size(), 6, workers, rank}, Engine::Default());
      loader.Shuffle(0, epoch);
      const Floats part = loader.Load(step).data.ToVector();
      values.insert(values.end(), part.begin(), part.end());
    }
  }
  return values;
}

TEST_F(Images, SamplesDependOnSeedAndEpochButNotOnThreadsOrWorkers) {
  const auto source = Numbered(15, {4});
  const auto open = [&](uint64_t seed, int threads) {
    return std::make_shared<ImageDataset>(source, ImageOptions{.height = 8,
                                                               .width = 8,
                                                               .random_resized_crop = true,
                                                               .min_random_area = 0.1,
                                                               .rand_mirror = true,
                                                               .contrast = 0.3,
                                                               .seed = seed,
                                                               .threads = threads,
                                                               .max_corrupt_images = 1});
  };
  const auto sorted = [](Floats values) {
    std::ranges::sort(values);
    return values;
  };
  const Floats expected = LoadEpoch(open(5, 1), 1, 2);
  EXPECT_EQ(LoadEpoch(open(5, 3), 1, 2), expected);
  EXPECT_EQ(LoadEpoch(open(5, 2), 3, 2), expected);
  EXPECT_NE(sorted(LoadEpoch(open(5, 1), 1, 3)), sorted(expected));
  EXPECT_NE(LoadEpoch(open(6, 1), 1, 2), expected);
}

TEST_F(Images, CorruptImagesStopTheReadingOrAreCounted) {
  const auto source = Numbered(8, {2, 5});
  const auto open = [&](int64_t allowed, bool blank = false) {
    return std::make_shared<ImageDataset>(source, ImageOptions{.height = 4,
                                                               .width = 4,
                                                               .threads = 2,
                                                               .max_corrupt_images = allowed,
                                                               .blank_corrupt_images = blank});
  };
  Floats values(3 * 4 * 4);
  Floats label(1);
  EXPECT_THAT([&] { open(0)->Read(5, values, label); },
              FailsWith("a.rec\", record 5", "neither JPEG nor PNG"));
  EXPECT_THAT([&] { LoadEpoch(open(1), 1, 0); }, FailsWith("one more corrupt image than the 1"));

  const auto replacing = open(2);
  std::set<float> replacements;
  for (int epoch = 0; epoch < 40; ++epoch) {
    const uint64_t id = replacing->ReadImage(epoch, 2, values, label);
    EXPECT_EQ(id, 100 + label[0]);
    replacements.insert(label[0]);
  }
  EXPECT_THAT(replacements, ElementsAre(0, 1, 3, 4, 6, 7));
  EXPECT_THAT(replacing->ListSkipped(), ElementsAre(2, 5));

  open(2, true)->Read(2, values, label);
  EXPECT_THAT(values, Each(0));
  EXPECT_EQ(label[0], kPaddingLabel);

  const ImageDataset hopeless(Numbered(2, {0, 1}),
                              {.height = 4, .width = 4, .max_corrupt_images = 9});
  EXPECT_THAT([&] { hopeless.Read(0, values, label); }, FailsWith("every image is corrupt"));
}

TEST_F(Images, ALabelOutOfRangeNamesItsRecordOrLine) {
  const ImageOptions options{.height = 1, .width = 1, .threads = 2};
  const ImageDataset few(Numbered(8), options);
  EXPECT_EQ(few.CountClasses(), 8);
  EXPECT_THAT([&] { few.RequireLabelsBelow(6); }, FailsWith("record 6", "label is 6", "0 to 5"));

  const auto listed = [&](const std::string& text) {
    return [=, this] {
      ImageDataset(OpenImageSource(folder().Write("a.lst", text)), options).CountClasses();
    };
  };
  EXPECT_THAT(listed("0\t1\ta.png\n\n1\t0.5\tb.png"), FailsWith("line 3", "b.png", "label is 0.5"));
  EXPECT_THAT(listed("0\t1\t2\ta.png"), FailsWith("line 1", "number of labels is 2"));

  std::vector<ImageRecord> records(10'001, RecordOf(0, {0}, ""));
  records.back().labels = {3};
  const ImageDataset many(OpenImageSource(Pack(records)), options);
  many.RequireLabelsBelow(3);
  Floats values(3);
  Floats label(1);
  EXPECT_THAT([&] { many.Read(10'000, values, label); }, FailsWith("record 10000", "label is 3"));
}

TEST_F(Images, AListReplacesTheLabelsOfRecordsById) {
  Numbered(3);
  const std::string list = folder().Write("a.lst", "101\t5\t6\tx.jpg\n100\t7\t8\ty.jpg\n");
  const ImageDataset images(OpenImageSource(folder() / "a.rec", {.label_list = list}),
                            {.height = 1, .width = 1, .label_width = 2});
  Floats values(3);
  Floats labels(2);
  EXPECT_EQ(images.ReadImage(0, 1, values, labels), 101);
  EXPECT_THAT(labels, ElementsAre(5, 6));
  EXPECT_THAT([&] { images.Read(2, values, labels); }, FailsWith("record 2", "its id, 102"));
}

}  // namespace
}  // namespace shoal::test
