#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <shoal/data/npy.h>

#include "data/image_codec.h"
#include "data/image_dataset.h"
#include "support/jobs.h"
#include "support/pictures.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kTrainOnImages = "train --network mlp --lr 0.002 --report report.json ";

// The folder pets has 12 images of each of three classes.
class ImageJobs : public InScratchFolder {
 protected:
  ImageJobs() {
    const Words classes = {"cat", "dog", "eel"};
    for (int i = 0; i < 36; ++i) {
      const Picture picture = Picture::Waves(30 + i, 60 - i / 2, 3, 2 * (i % 3));
      WriteNested(folder(), StrCat("pets/", classes[i % 3], "/", i, i % 2 == 0 ? ".jpg" : ".png"),
                  i % 2 == 0 ? JpegOf(picture) : PngOf(picture));
    }
  }

  nlohmann::json Report() const { return nlohmann::json::parse(folder().Read("report.json")); }
};

TEST_F(ImageJobs, PackStoresEachFileOnceWithItsClassOnAnyNumberOfThreads) {
  const Outcome shown = RunToEnd(Shoal("pack pets a.rec --num-thread 1"), {.terminal = true});
  EXPECT_THAT(shown.output, HasSubstr("packing [###"));
  EXPECT_THAT(shown.output, HasSubstr("packed 36 images of 3 classes"));
  const auto records = OpenImageSource("a.rec");
  const auto list = OpenImageSource("a.lst");
  std::set<std::string> paths;
  for (int64_t i = 0; i < records->size(); ++i) {
    ImageRecord record;
    records->Read(i, record);
    const std::string path(list->list()->path(i));
    EXPECT_TRUE(std::ranges::equal(record.image(), BytesOf(folder().Read(path))));
    EXPECT_THAT(record.labels, ElementsAre(path.at(5) - 'c'));
    EXPECT_EQ(record.id, list->list()->id(i));
    paths.insert(path);
  }
  EXPECT_EQ(paths.size(), 36);

  Succeed(Shoal("pack pets/ b.rec --num-thread 3 --root pets"));
  Succeed(Shoal("pack b.lst c.rec --root pets"));
  Succeed(Shoal("pack pets d.rec --seed 1"));
  EXPECT_EQ(folder().Read("b.rec"), folder().Read("a.rec"));
  EXPECT_EQ(folder().Read("c.rec"), folder().Read("a.rec"));
  EXPECT_NE(folder().Read("d.rec"), folder().Read("a.rec"));
}

TEST_F(ImageJobs, PredictSeesWhatValidationSees) {
  const std::string pixels = " --image-shape 3,16,16 --resize 20 --rgb-mean 100 --rgb-std 60";
  Succeed(Shoal("pack pets pets.rec"));
  Succeed(Shoal(StrCat(
      kTrainOnImages, "--data-train pets --data-val pets --max-steps 1 --model-prefix m", pixels)));
  const auto source = OpenImageSource("pets.rec");
  std::string two_labels;
  for (int64_t i = 0; i < source->size(); ++i) {
    two_labels += StrCat(i, "\t0\t1\t", OpenImageSource("pets.lst")->list()->path(i), "\n");
  }
  folder().Write("two_labels.lst", two_labels);

  for (const char* data : {"pets.rec", "two_labels.lst"}) {
    Succeed(Shoal(StrCat("predict --symbol m-symbol.json --params m-0001.params --output out ",
                         "--batch-size 10 --data ", data, pixels)));
    const std::vector<float> scores = LoadNpy("out/softmax_output.npy").ToVector();
    double loss = 0;
    ImageRecord record;
    for (int64_t i = 0; i < source->size(); ++i) {
      source->ReadLabels(i, record);
      loss -= std::log(scores.at(3 * i + static_cast<int64_t>(record.labels[0]))) / 36;
    }
    EXPECT_NEAR(loss, Report()["val_loss"].get<double>(), 1e-4) << data;
  }
}

TEST_F(ImageJobs, PackResizesTheShorterSide) {
  folder().Write("a.lst", "0\t0\tpets/cat/0.jpg\n1\t0\tpets/cat/3.png\n");
  Succeed(Shoal("pack a.lst a.rec --resize 20"));
  Succeed(Shoal("pack a.lst rough.rec --resize 20 --quality 30"));
  EXPECT_LT(folder().Read("rough.rec").size(), folder().Read("a.rec").size());
  ImageRecord record;
  OpenImageSource("a.rec")->Read(0, record);
  EXPECT_EQ(ReadImageInfo(record.image()), (ImageInfo{20, 40}));
  // In grey, since JPEG keeps colour at half the resolution.
  const auto sample = [](const char* source) {
    std::vector<float> values(20 * 20);
    float label = 0;
    ImageDataset(OpenImageSource(source), {.channels = 1, .height = 20, .width = 20, .resize = 20})
        .Read(1, values, {&label, 1});
    return values;
  };
  EXPECT_THAT(sample("a.rec"), testing::Pointwise(testing::FloatNear(4), sample("a.lst")));
}

TEST_F(ImageJobs, PackWritesNothingUnlessCorruptImagesAreAllowed) {
  folder().Write("pets/dog/4.jpg", folder().Read("pets/dog/4.jpg").substr(0, 800));
  ExpectFailure(RunToEnd(Shoal("pack pets a.rec")), 1, {"pets/dog/4.jpg", "Premature end"});
  EXPECT_THAT(folder().List(), ElementsAre("pets"));
  EXPECT_THAT(Succeed(Shoal("pack pets a.rec --max-corrupt-images 1")),
              HasSubstr("corrupt images skipped: 1"));
  EXPECT_EQ(OpenImageSource("a.rec")->size(), 35);
  EXPECT_EQ(OpenImageSource("a.lst")->size(), 35);

  folder().Write("b.lst", "0\t0\tpets/cat/0.jpg\n1\t0\tlost.jpg\n");
  ExpectFailure(RunToEnd(Shoal("pack b.lst b.rec")), 1, {"line 2", "lost.jpg", "No such file"});
  folder().Write("b.lst", "7\t0\ta.jpg\n7\t0\tb.jpg\n");
  ExpectFailure(RunToEnd(Shoal("pack b.lst b.rec")), 1, {"line 2", "also that of line 1"});
}

TEST_F(ImageJobs, AFolderAListAndARecTrainAlike) {
  Succeed(Shoal("pack pets shuffled.rec"));
  Words lines = Lines(folder().Read("shuffled.lst"));
  std::ranges::sort(lines, {}, [](const std::string& line) { return std::stoi(line); });
  std::string sorted;
  for (const std::string& line : lines) sorted += line + "\n";
  folder().Write("a.lst", sorted);
  Succeed(Shoal("pack a.lst a.rec"));
  for (const char* source : {"pets", "a.lst", "a.rec"}) {
    EXPECT_THAT(
        Succeed(Shoal(StrCat(kTrainOnImages,
                             "--batch-size 6 --num-epochs 4 --random-crop 1 --pad-size 2 "
                             "--rgb-mean 128 --rgb-std (60,61,62) --data-val pets --data-train ",
                             source, " --model-prefix ", source))),
        HasSubstr("(3, 28, 28)"));
    EXPECT_EQ(Report().at("val_accuracy"), 1.0);
    EXPECT_EQ(LargestDifference("pets-0004.params", StrCat(source, "-0004.params")), 0);
  }
  EXPECT_EQ(LoadParams("a.rec-0004.params").back().array.shape()[0], 3);
}

TEST_F(ImageJobs, AResumedJobOnOtherThreadsEndsWithTheSameBits) {
  const std::string train = StrCat(kTrainOnImages,
                                   "--data-train pets --image-shape 3,8,8 --batch-size 8 "
                                   "--random-resized-crop --random-mirror --brightness 0.3 ");
  Succeed(Shoal(train + "--max-steps 12 --model-prefix whole --data-nthreads 1"));
  Succeed(Shoal(train + "--max-steps 7 --snapshot-dir kept"));
  Succeed(
      Shoal(train + "--max-steps 12 --snapshot-dir kept --model-prefix resumed --data-nthreads 3"));
  EXPECT_EQ(LargestDifference("whole-0003.params", "resumed-0003.params"), 0);
}

TEST_F(ImageJobs, PredictionTakesTheShapeOfTraining) {
  folder().Write("a.lst", "my labels");
  Succeed(Shoal("pack pets a.rec --root pets"));
  EXPECT_EQ(folder().Read("a.lst.1"), "my labels");
  Succeed(
      Shoal("train --network mlp --data-train a.rec --image-shape 3,8,8 --num-epochs 1 "
            "--model-prefix m"));
  const std::string predict =
      "predict --symbol m-symbol.json --params m-0001.params --output out --data a.lst";
  EXPECT_THAT(Succeed(Shoal(predict + " --data-dir pets")), HasSubstr("(36, 3)"));
  ExpectFailure(RunToEnd(Shoal(predict)), 1, {"a.lst", "No such file"});
}

TEST_F(ImageJobs, WorkersCountEachCorruptImageOnce) {
  for (const char* name : {"pets/cat/0.jpg", "pets/dog/1.png"}) folder().Write(name, "junk");
  WriteNested(folder(), "val/eel/a.png", folder().Read("pets/eel/5.png"));
  WriteNested(folder(), "val/eel/b.png", "");
  const std::string train =
      StrCat(kTrainOnImages, "--data-train pets --data-val val --batch-size 4 ");
  ExpectFailure(RunToEnd(Shoal(train)), 1,
                {"pets/", "neither JPEG nor PNG", "--max-corrupt-images"});
  ExpectFailure(RunToEnd(Shoal(train + "--max-corrupt-images 2")), 1, {"3 corrupt images"});
  EXPECT_THAT(Succeed(Job(2, 1, train + "--max-corrupt-images 3")),
              HasSubstr("corrupt images skipped: 3"));
  EXPECT_EQ(Report().at("corrupt_images"), 3);
  EXPECT_EQ(Report().at("val_samples"), 1);
  EXPECT_EQ(Report().at("val_accuracy"), 1.0);
}

TEST_F(ImageJobs, AWrongCallNamesItsFlag) {
  const std::string train = "train --network mlp --data-train pets ";
  for (const auto& [arguments, cause] : std::map<std::string, std::string>{
           {train + "--image-shape 28,28,3", "1 or 3 channels"},
           {train + "--random-crop --random-resized-crop", "not both"},
           {train + "--random-mirror yes", "expected 0, 1 or nothing"},
           {train + "--rgb-mean 1,2", "one number or three"},
           {train + "--rgb-std 0.229,0.224,0.225", "by 255"},
           {train + "--contrast 1.5", "expected 0 to 1"},
           {train + "--data-val x.npy", "--data-val"},
           {train + "--label-train y.npy", "--label-train"},
           {"train --network mlp --dataset synthetic --random-crop", "only for images"},
           {"pack pets a.lst", "ends in .rec"},
           {"pack none a.rec", "not a folder or a .lst"},
           {"pack pets a.rec --quality 0", "--quality"}}) {
    ExpectFailure(RunToEnd(Shoal(arguments)), 2, {cause});
  }
}

}  // namespace
}  // namespace shoal::test
