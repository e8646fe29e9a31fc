#include <gmock/gmock.h>

#include <random>

#include <shoal/data/npy.h>

#include "support/jobs.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;

constexpr const char* kTrainOnCsv =
    "train --network mlp --num-classes 3 --max-steps 3 --batch-size 4 ";
constexpr const char* kPredict = "predict --symbol a-symbol.json --params a-0001.params ";

// The same 20 rows, as x.npy with y.npy, and as three CSV files.
class TableJobs : public InScratchFolder {
 protected:
  TableJobs() {
    std::mt19937 random(1);
    std::vector<float> values;
    std::vector<float> labels;
    std::string plain;
    std::string unlabelled;
    std::string sheet = "\xEF\xBB\xBFMeasurements\r\n\r\nwidth;height;Class\r\n";
    for (int row = 0; row < 20; ++row) {
      const auto width = random() % 9;
      const auto height = random() % 9;
      values.insert(values.end(), {static_cast<float>(width) + 0.5F, static_cast<float>(height)});
      labels.push_back(static_cast<float>(row % 3));
      plain += StrCat(row % 3, ",", width, ".5,", height, "\n");
      unlabelled += StrCat(width, ".5,", height, "\n");
      sheet += StrCat(width, ",5;", height, ";", row % 3, "\r\n");
    }
    Save("x.npy", {20, 2}, values);
    Save("y.npy", {20}, labels);
    folder().Write("plain.csv", plain);
    folder().Write("unlabelled.csv", unlabelled);
    folder().Write("sheet.csv", sheet);
    Succeed(Shoal(StrCat(kTrainOnCsv, "--data-train x.npy --label-train y.npy --model-prefix a")));
  }

  static void Save(const std::string& path, const Shape& shape, const std::vector<float>& values) {
    const NDArray array(shape);
    array.CopyFrom(values);
    SaveNpy(path, array);
  }

  static std::vector<float> Scores(const std::string& flags) {
    Succeed(Shoal(StrCat(kPredict, "--batch-size 7 --output out ", flags)));
    return LoadNpy("out/softmax_output.npy").ToVector();
  }
};

TEST_F(TableJobs, CsvTrainsAsNpyDoes) {
  for (const char* file : {"plain.csv", "sheet.csv"}) {
    Succeed(Shoal(StrCat(kTrainOnCsv, "--model-prefix b --data-train ", file)));
    EXPECT_EQ(LargestDifference("a-0001.params", "b-0001.params"), 0) << file;
  }
}

TEST_F(TableJobs, PredictLeavesOutALabelOnlyIfItIsNamed) {
  const std::vector<float> expected = Scores("--data x.npy");
  ASSERT_EQ(expected.size(), 60);
  EXPECT_EQ(Scores("--data unlabelled.csv"), expected);
  EXPECT_EQ(Scores("--data sheet.csv"), expected);
  EXPECT_EQ(Scores("--data plain.csv --label-column 1"), expected);
  EXPECT_EQ(RunToEnd(Shoal(StrCat(kPredict, "--output out --data plain.csv"))).status, 1);
}

TEST_F(TableJobs, PredictScalesValues) {
  std::vector<float> halves = LoadNpy("x.npy").ToVector();
  for (float& value : halves) value /= 2;
  Save("halves.npy", {20, 2}, halves);
  EXPECT_EQ(Scores("--data sheet.csv --data-scale 0.5"), Scores("--data halves.npy"));
}

TEST_F(TableJobs, PredictRefusesTheFlagsOfImages) {
  const Outcome outcome = RunToEnd(Shoal(StrCat(kPredict, "--output out --data x.npy --resize 8")));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.output, HasSubstr("only for images"));
}

}  // namespace
}  // namespace shoal::test
