// What a user gets from `shoal train`, `predict` and `inspect`.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>

#include <shoal/data/npy.h>
#include <shoal/data/params.h>

#include "support/jobs.h"
#include "support/sample_text.h"

namespace shoal::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

using Training = InScratchFolder;

constexpr const char* kLenet =
    "train --network lenet --dataset fashion-mnist --lr 0.01 --mom 0.9 --seed 1 ";
constexpr const char* kOnFiles =
    "train --network mlp --data-train train.npy --label-train train-labels.npy "
    "--data-val val.npy --label-val val-labels.npy --lr 0.01 ";
constexpr int kFeatures = 20;
constexpr int kClasses = 10;

void SaveFloats(const std::string& file, const Shape& shape, const std::vector<float>& values) {
  const NDArray array(shape);
  array.CopyFrom(values);
  SaveNpy(file, array);
}

// Writes NAME.npy and NAME-labels.npy: noise, in which the feature at the label stands out a bit.
void SaveSamples(const std::string& name, int count, int features = kFeatures) {
  std::mt19937 random(count);
  std::normal_distribution<float> noise;
  std::vector<float> samples(count * features);
  std::vector<float> labels(count);
  for (float& value : samples) value = noise(random);
  for (int i = 0; i < count; ++i) {
    labels[i] = static_cast<float>(i % kClasses);
    samples[i * features + i % kClasses] += 3;
  }
  SaveFloats(name + ".npy", {count, features}, samples);
  SaveFloats(name + "-labels.npy", {count}, labels);
}

double Accuracy(const std::string& scores_file, const std::string& labels_file) {
  const std::vector<float> scores = LoadNpy(scores_file).ToVector();
  const std::vector<float> labels = LoadNpy(labels_file).ToVector();
  Require(scores.size() == labels.size() * kClasses, scores_file, " has the wrong size");
  double correct = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    const float* row = &scores[i * kClasses];
    correct += std::max_element(row, row + kClasses) - row == std::lround(labels[i]);
  }
  return correct / labels.size();
}

TEST_F(Training, TwoWorkersMatchOneProcessWithTwiceTheBatch) {
  for (const auto& [steps, tolerance] : {std::pair(1, 1e-6), std::pair(20, 1e-3)}) {
    const std::string train = StrCat(kLenet, "--max-steps ", steps);
    Succeed(Shoal(StrCat(train, " --batch-size 128 --model-prefix one", steps)));
    Succeed(Job(2, 1, StrCat(train, " --batch-size 64 --model-prefix two", steps)));
    EXPECT_LE(LargestDifference(StrCat("one", steps, "-0001.params"),
                                StrCat("two", steps, "-0001.params")),
              tolerance);
  }
  // The weights move by far more than the tolerance.
  EXPECT_GT(LargestDifference("two1-0001.params", "two20-0001.params"), 1e-2);
}

TEST_F(Training, WorkersOnTextMatchOneProcess) {
  std::ofstream("text.txt") << SampleText(600);
  for (const char* network : kTinyTextNetworks) {
    SCOPED_TRACE(network);
    // A larger epsilon keeps AdamW from magnifying the rounding of gradients that are 0.
    const std::string train = StrCat(
        "train --data-train text.txt --num-epochs 1 --warmup-steps 2 "
        "--clip-global-norm 0.1 --optimizer-setting epsilon=1e-4 ",
        network);
    Succeed(Shoal(train + "--batch-size 6 --model-prefix one --report one.json"));
    Succeed(Job(3, 2,
                train + "--batch-size 2 --micro-batches 2 --model-prefix many --report many.json"));
    EXPECT_LE(LargestDifference("one-0001.params", "many-0001.params"), 1e-5);
    const json report = json::parse(ReadFile("many.json"));
    EXPECT_EQ(report["val_samples"], 60);
    EXPECT_NEAR(report["val_loss"], json::parse(ReadFile("one.json"))["val_loss"], 1e-5);
  }
}

TEST_F(Training, RepeatedRunsGiveTheSameBitsWithAnyNumberOfServers) {
  std::vector<std::string> files;
  for (const int servers : {1, 1, 2, 3}) {
    const std::string prefix = StrCat("run", files.size());
    Succeed(Job(2, servers, StrCat(kLenet, "--max-steps 20 --model-prefix ", prefix)));
    files.push_back(ReadFile(prefix + "-0001.params"));
    EXPECT_FALSE(files.back().empty());
    EXPECT_TRUE(files.back() == files.front()) << "with " << servers << " servers";
  }
}

TEST_F(Training, AHundredShortLaunchesAllSucceed) {
  SaveSamples("train", 16);
  SaveSamples("val", 4);
  for (int run = 0; run < 100; ++run) {
    Succeed(Job(2, 1 + run % 2, StrCat(kOnFiles, "--batch-size 4 --max-steps 2")));
  }
}

TEST_F(Training, UnevenShardsFinishAndEveryValidationSampleCountsOnce) {
  // The last batch of each set has fewer samples than there are workers.
  SaveSamples("train", 10 * 24 + 1);
  SaveSamples("val", 4 * 24 + 2);
  const std::string train = StrCat(kOnFiles, "--num-epochs 2 ");
  Succeed(Job(3, 2, train + "--batch-size 8 --model-prefix three --report report.json"));
  Succeed(Shoal(train + "--batch-size 24 --model-prefix one"));
  EXPECT_LE(LargestDifference("one-0002.params", "three-0002.params"), 1e-3);

  Succeed(
      Shoal("predict --symbol three-symbol.json --params three-0002.params --data val.npy "
            "--output out"));
  const json report = json::parse(ReadFile("report.json"));
  EXPECT_EQ(report.at("steps").get<int>(), 22);
  EXPECT_NEAR(report.at("val_accuracy").get<double>(),
              Accuracy("out/softmax_output.npy", "val-labels.npy"), 1e-6);
}

TEST_F(Training, ASavedModelIsInspectedPredictsAndTrainsOn) {
  SaveSamples("train", 1000);
  SaveSamples("val", 200);
  const std::string log = Succeed(Job(
      2, 1, StrCat(kOnFiles, "--num-epochs 3 --batch-size 8 --model-prefix m --report r.json")));
  EXPECT_THAT(log, HasSubstr("[worker 0] "));
  EXPECT_EQ(log.find_first_of("\r\033"), std::string::npos);
  const json report = json::parse(ReadFile("r.json"));
  EXPECT_GT(report.at("samples_per_second").get<double>(), 0);
  EXPECT_EQ(report.at("restarts").get<int>(), 0);

  const json outputs =
      json::parse(Succeed(Shoal("inspect --shape data=5,20 m-symbol.json --json"))).at("outputs");
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].at("shape").dump(), "[5,10]");

  Succeed(Shoal("predict --symbol m-symbol.json --params m-0003.params --data val.npy --output o"));
  const std::string scores = "o/" + outputs[0].at("name").get<std::string>() + ".npy";
  EXPECT_GT(Accuracy(scores, "val-labels.npy"), 0.8);

  Succeed(
      Shoal("train --symbol m-symbol.json --params m-0003.params --data-train train.npy "
            "--label-train train-labels.npy --max-steps 1 --lr 1e-6 --model-prefix again"));
  EXPECT_LT(LargestDifference("m-0003.params", "again-0001.params"), 1e-4);
}

TEST_F(Training, WorkersThatDisagreeOnAShapeAreNamedWithTheKey) {
  SaveSamples("train0", 64, 20);
  SaveSamples("train1", 64, 21);
  const Outcome outcome =
      RunToEnd(Shoal("launch -n 2 -s 1 -- sh -c") +
               Words{"shoal train --network mlp --data-train train$DMLC_TASK_ID.npy "
                     "--label-train train$DMLC_TASK_ID-labels.npy"});
  ExpectFailure(outcome, 1, {"fc1_weight", "worker 0", "worker 1", "(512, 20)", "(512, 21)"});
}

TEST_F(Training, BadFilesAreNamedOnce) {
  SaveSamples("train", 64);
  SaveSamples("val", 8);
  SaveSamples("wide", 8, kFeatures + 1);
  Succeed(Shoal(StrCat(kOnFiles, "--max-steps 1 --model-prefix m")));
  const std::string predict = "predict --symbol m-symbol.json --params m-0001.params --output o ";
  ExpectFailure(RunToEnd(Shoal(predict + "--data wide.npy")), 1, {"21"});

  for (const std::string file : {"m-0001.params", "m-symbol.json", "val.npy"}) {
    const std::string whole = ReadFile(file);
    std::filesystem::resize_file(file, whole.size() / 2);
    ExpectFailure(RunToEnd(Shoal(predict + "--data val.npy")), 1, {file});
    std::ofstream(file, std::ios::binary) << whole;
  }

  std::filesystem::resize_file("train.npy", 1000);
  ExpectFailure(RunToEnd(Job(2, 1, kOnFiles)), 1, {"exited with status 1", "train.npy"});
}

TEST_F(Training, AFailedSaveSpoilsNothing) {
  SaveSamples("train", 64);
  SaveSamples("val", 8);
  const Words job = Job(2, 1, StrCat(kOnFiles, "--max-steps 1 --model-prefix m"));
  Succeed(job);
  const std::string saved = ReadFile("m-0001.params");
  const std::set<std::string> files = folder().List();

  // A limit on the size of files stands in for a full disk.
  const Words limited = {"sh", "-c", R"(trap '' XFSZ; ulimit -f 100; exec "$@")", "sh"};
  ExpectFailure(RunToEnd(limited + job + Split("--seed 5")), 1, {"worker 0", "m-0001.params"});
  EXPECT_TRUE(ReadFile("m-0001.params") == saved);
  EXPECT_EQ(folder().List(), files);
}

}  // namespace
}  // namespace shoal::test
