#include <gmock/gmock.h>

#include <shoal/data/npy.h>

#include "data/image_dataset.h"
#include "oracle.h"
#include "support/pictures.h"

namespace shoal::test {
namespace {

struct IteratorCase {
  std::string settings;
  ImageOptions options;
  float tolerance = 0;
};

class ImageParity : public WithMxnet {
 protected:
  // Packs the files with two labels each. The second is the magic number, which cuts the record.
  void Pack(const Words& files, const std::string& flags = "") const {
    std::string list;
    for (size_t i = 0; i < files.size(); ++i) {
      folder().Write(StrCat(i, ".image"), files[i]);
      list += StrCat(10 + i, '\t', i, "\t-1804698880\t", i, ".image\n");
    }
    folder().Write("images.lst", list);
    Succeed(Shoal("pack images.lst shoal.rec " + flags));
  }

  static void ExpectMxnetsSamples(const std::vector<IteratorCase>& cases) {
    Words arguments;
    for (const auto& [settings, options, tolerance] : cases) {
      arguments.push_back(StrCat("{'label_width': 2, 'data_shape': ",
                                 Shape{options.channels, options.height, options.width}, ", ",
                                 settings, "}"));
    }
    RunScript("images.py", arguments);
    for (size_t number = 0; number < cases.size(); ++number) {
      SCOPED_TRACE(arguments[number]);
      ImageOptions options = cases[number].options;
      options.label_width = 2;
      const ImageDataset images(OpenImageSource("mxnet.rec"), options);
      const int64_t size = images.sample_shape().size();
      std::vector<float> values(images.size() * size);
      std::vector<float> labels(images.size() * 2);
      for (int64_t i = 0; i < images.size(); ++i) {
        EXPECT_EQ(images.ReadImage(0, i, std::span(values).subspan(i * size, size),
                                   std::span(labels).subspan(2 * i, 2)),
                  10 + i);
      }
      EXPECT_EQ(labels, LoadNpy(StrCat("labels-", number, ".npy")).ToVector());
      EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(cases[number].tolerance),
                                             LoadNpy(StrCat("data-", number, ".npy")).ToVector()));
    }
  }
};

TEST_F(ImageParity, RecordsPassBothWaysAndGiveImageRecordItersSamples) {
  const Picture wide = Picture::Waves(61, 40);
  const Picture tall = Picture::Waves(44, 57);
  Pack({JpegOf(wide), JpegOf(tall, {.progressive = true}), JpegOf(Picture::Waves(40, 40, 1)),
        JpegOf(tall, {.across = 1, .down = 1}), PngOf(wide), PngOf(Picture::Waves(50, 45, 4)),
        PngOf(tall, {.sixteen_bits = true})});
  // OpenCV rounds to whole pixels after each step.
  ExpectMxnetsSamples({
      {"", {.height = 32, .width = 27}},
      {"", {.channels = 1, .height = 32, .width = 32}, 1},
      {"'pad': 3, 'fill_value': 9, 'mirror': True",
       {.height = 46, .width = 45, .pad = 3, .fill_value = 9, .mirror = true}},
      {"'mean_r': 120, 'mean_g': 110, 'mean_b': 100, 'std_r': 50, 'std_g': 60, 'std_b': 70, "
       "'scale': 2",
       {.height = 32, .width = 32, .mean = {120, 110, 100}, .std = {50, 60, 70}, .scale = 2},
       1e-6},
      {"'resize': 30", {.height = 24, .width = 24, .resize = 30}, 1},
      {"'resize': 70", {.height = 64, .width = 64, .resize = 70}, 1},
      {"", {.height = 60, .width = 40}, 1},
  });
  EXPECT_EQ(folder().Read("mxnet.rec"), folder().Read("shoal.rec"));
  EXPECT_EQ(folder().Read("mxnet.idx"), folder().Read("shoal.idx"));
  EXPECT_EQ(Count(folder().Read("mxnet.rec"), "\x0A\x23\xD7\xCE"), 2 * 7);
}

TEST_F(ImageParity, MxnetReadsWhatPackHasEncoded) {
  Pack({PngOf(Picture::Waves(90, 70)), PngOf(Picture::Waves(30, 40, 1)),
        JpegOf(Picture::Waves(64, 64, 4))},
       "--resize 32");
  ExpectMxnetsSamples({{"", {.height = 32, .width = 32}}});
}

}  // namespace
}  // namespace shoal::test
