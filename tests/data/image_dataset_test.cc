#include "data/image_dataset.h"

#include <algorithm>
#include <set>

#include "data/batch_loader.h"
#include "image_records.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Floats = std::vector<float>;

class ImageDatasets : public testing::Test {
 protected:
  // Record i has the label i.
  std::shared_ptr<const ImageSource> Numbered(int count, const std::set<int>& corrupt = {}) const {
    std::vector<ImageRecord> records(count);
    for (int i = 0; i < count; ++i) {
      const std::string file = JpegOf(Picture::Waves(20 + i, 30, 3, i));
      records[i] = RecordOf(100 + i, {static_cast<float>(i)}, corrupt.contains(i) ? "junk" : file);
    }
    return OpenImageSource(PackRecords(folder(), records));
  }

  const ScratchFolder& folder() const { return folder_; }

 private:
  ScratchFolder folder_;
};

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

TEST_F(ImageDatasets, SamplesDependOnSeedAndEpochButNotOnThreadsOrWorkers) {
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

TEST_F(ImageDatasets, CorruptImagesStopTheReadingOrAreCounted) {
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

TEST_F(ImageDatasets, ALabelOutOfRangeNamesItsRecordOrLine) {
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
  const ImageDataset many(OpenImageSource(PackRecords(folder(), records)), options);
  many.RequireLabelsBelow(3);
  Floats values(3);
  Floats label(1);
  EXPECT_THAT([&] { many.Read(10'000, values, label); }, FailsWith("record 10000", "label is 3"));
}

TEST_F(ImageDatasets, AListReplacesTheLabelsOfRecordsById) {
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
