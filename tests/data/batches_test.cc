#include <algorithm>
#include <numeric>
#include <random>

#include <shoal/data/npy.h>

#include "data/batch_loader.h"
#include "data/file_datasets.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace shoal {
namespace {

using test::FailsWith;
using testing::ElementsAre;

// Sample i is (i, -i), with label i.
class CountingDataset : public Dataset {
 public:
  explicit CountingDataset(int64_t size) : size_(size) {}

  int64_t size() const override { return size_; }
  Shape sample_shape() const override { return {2}; }
  void Read(int64_t index, std::span<float> values, std::span<float> labels) const override {
    values[0] = static_cast<float>(index);
    values[1] = -values[0];
    labels[0] = values[0];
  }
  void RequireLabelsBelow(int64_t num_classes) const override { EXPECT_LE(size_, num_classes); }

 private:
  int64_t size_;
};

// The samples of each step. All steps are queued before any is read, as in training.
std::vector<std::vector<float>> GlobalBatches(Sharding sharding, uint64_t seed, int64_t epoch) {
  std::vector<std::vector<float>> steps(sharding.steps_per_epoch());
  for (sharding.rank = 0; sharding.rank < sharding.num_workers; ++sharding.rank) {
    BatchLoader loader(std::make_shared<CountingDataset>(sharding.num_samples), sharding,
                       Engine::Default());
    loader.Shuffle(seed, epoch);
    std::vector<Batch> copies;
    for (size_t step = 0; step < steps.size(); ++step) {
      const Batch batch = loader.Load(step);
      EXPECT_EQ(batch.first_sample, steps[step].size());
      EXPECT_LT((batch.rows() - 1) * sharding.num_workers, sharding.global_batch_size);
      copies.push_back({NDArray(batch.data.shape()), NDArray(batch.labels.shape())});
      batch.data.CopyTo(copies.back().data);
      batch.labels.CopyTo(copies.back().labels);
    }
    for (size_t step = 0; step < steps.size(); ++step) {
      std::vector<float> expected;
      for (const float label : copies[step].labels.ToVector()) {
        steps[step].push_back(label);
        expected.insert(expected.end(), {label, -label});
      }
      EXPECT_EQ(copies[step].data.ToVector(), expected);
    }
  }
  return steps;
}

TEST(Batches, HoldEverySampleOnceWhateverTheNumberOfWorkers) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Sharding many{.num_samples = static_cast<int64_t>(1 + random() % 60),
                        .global_batch_size = static_cast<int64_t>(1 + random() % 30),
                        .num_workers = static_cast<int>(1 + random() % 5)};
    const auto steps = GlobalBatches(many, seed, 3);
    EXPECT_EQ(steps, GlobalBatches({many.num_samples, many.global_batch_size}, seed, 3));
    std::vector<float> seen;
    for (const std::vector<float>& step : steps) seen.insert(seen.end(), step.begin(), step.end());
    std::sort(seen.begin(), seen.end());
    std::vector<float> all(many.num_samples);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(seen, all);
  }
}

TEST(Shuffle, ChangesWithSeedAndEpochAndIsUniform) {
  EXPECT_NE(ShuffledOrder(50, 1, 0), ShuffledOrder(50, 2, 0));
  EXPECT_NE(ShuffledOrder(50, 1, 0), ShuffledOrder(50, 1, 1));
  std::map<std::vector<uint32_t>, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[ShuffledOrder(3, 7, epoch)];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& entry : counts) EXPECT_NEAR(entry.second, 1000, 120);  // Four deviations.
}

std::vector<float> SampleOf(const Dataset& dataset, int64_t index) {
  std::vector<float> values(dataset.sample_shape().size());
  float label = 0;
  dataset.Read(index, values, {&label, 1});
  values.push_back(label);
  return values;
}

TEST(Synthetic, DependsOnTheSeedAndStaysInRange) {
  SyntheticOptions options{.sample_shape = {3, 5, 7}, .num_classes = 4, .num_examples = 100};
  const TrainingData data = MakeSyntheticData(options);
  std::set<float> labels;
  for (int64_t index = 0; index < data.train->size(); ++index) {
    std::vector<float> sample = SampleOf(*data.train, index);
    labels.insert(sample.back());
    sample.pop_back();
    EXPECT_THAT(sample, testing::Each(testing::AllOf(testing::Ge(0), testing::Le(1))));
  }
  EXPECT_THAT(labels, ElementsAre(0, 1, 2, 3));
  EXPECT_NE(SampleOf(*data.train, 5), SampleOf(*data.validation, 5));
  EXPECT_EQ(SampleOf(*data.train, 5), SampleOf(*MakeSyntheticData(options).train, 5));
  options.seed = 1;
  EXPECT_NE(SampleOf(*data.train, 5), SampleOf(*MakeSyntheticData(options).train, 5));
}

class NpyDataset : public testing::Test {
 protected:
  std::shared_ptr<const Dataset> Open(const Shape& label_shape, const std::vector<float>& values) {
    const NDArray samples({3, 1, 2}, Context::Cpu(), DType::kUint8);
    samples.CopyFrom<uint8_t>({1, 2, 3, 4, 5, 255});
    SaveNpy(folder_ / "x.npy", samples);
    const NDArray labels(label_shape);
    labels.CopyFrom(values);
    SaveNpy(folder_ / "y.npy", labels);
    return OpenTableDataset(OpenTable(folder_ / "x.npy"), {.labels = folder_ / "y.npy"});
  }

  test::ScratchFolder folder_;
};

TEST_F(NpyDataset, GivesValuesAsTheyAre) {
  const auto dataset = Open({3, 1}, {0, 1, 2});
  dataset->RequireLabelsBelow(3);
  EXPECT_EQ(dataset->sample_shape(), Shape({1, 2}));
  EXPECT_THAT(SampleOf(*dataset, 2), ElementsAre(5, 255, 2));
}

TEST_F(NpyDataset, BadLabelsAreNamed) {
  for (const float bad : {3.0F, -1.0F, 0.5F, NAN}) {
    EXPECT_THAT(
        [&] {
          Open({3}, {0, bad, 2})->RequireLabelsBelow(3);
        },
        FailsWith("y.npy", "row 1"));
  }
  EXPECT_THAT([&] { Open({2}, {0, 1}); }, FailsWith("2 labels", "3 samples"));
  EXPECT_THAT([&] { Open({3, 2}, {0, 1, 1, 0, 0, 1}); }, FailsWith("one-hot"));
}

TEST_F(NpyDataset, AValueThatIsNotFiniteNamesItsRow) {
  const NDArray rows({5, 3}, Context::Cpu(), DType::kFloat64);
  rows.CopyFrom<double>({0, 1, 3e38, 0, 1, NAN, 0, -INFINITY, 2, 0, 1e39, 2, 0, 1, 2});
  SaveNpy(folder_ / "x.npy", rows);
  const auto dataset = OpenTableDataset(OpenTable(folder_ / "x.npy"), {});
  EXPECT_THAT(SampleOf(*dataset, 0), ElementsAre(1, 3e38F, 0));
  EXPECT_THAT([&] { SampleOf(*dataset, 1); }, FailsWith("x.npy", "row 1", "holds nan"));
  EXPECT_THAT([&] { SampleOf(*dataset, 2); }, FailsWith("row 2", "holds -inf"));
  EXPECT_THAT([&] { SampleOf(*dataset, 3); }, FailsWith("row 3", "range of float32"));
  EXPECT_THAT(SampleOf(*dataset, 4), ElementsAre(1, 2, 0));
}

TEST(FashionMnist, HasItsPublishedSizesAndScaledPixels) {
  if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) {
    GTEST_SKIP() << "dataset-fashion-mnist is not installed";
  }
  const TrainingData data = OpenFashionMnist("");
  EXPECT_EQ(data.train->size(), 60000);
  EXPECT_EQ(data.validation->size(), 10000);
  EXPECT_EQ(data.train->sample_shape(), Shape({1, 28, 28}));
  const std::vector<float> boot = SampleOf(*data.train, 0);
  EXPECT_EQ(boot.back(), 9);
  EXPECT_EQ(*std::min_element(boot.begin(), boot.end() - 1), 0);
  EXPECT_EQ(*std::max_element(boot.begin(), boot.end() - 1), 1);
}

TEST(FashionMnist, AMissingFolderNamesThePackage) {
  const test::ScratchFolder empty;
  EXPECT_THAT([&] { OpenFashionMnist(empty.path()); }, FailsWith("install dataset-fashion-mnist"));
}

}  // namespace
}  // namespace shoal
