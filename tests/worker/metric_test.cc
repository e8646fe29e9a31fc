#include <cmath>

#include <shoal/worker/metric.h>

#include "support/expect.h"

namespace shoal {
namespace {

using test::FailsWith;

template <class T = float>
NDArray Array(const Shape& shape, const std::vector<T>& values) {
  NDArray array(shape, {}, DTypeOf<T>());
  array.CopyFrom(values);
  return array;
}

double ScoreBy(const std::string& name, const Attributes& settings, const NDArray& labels,
               const NDArray& predictions) {
  const std::unique_ptr<Metric> metric = Metric::Create(name, settings);
  EXPECT_TRUE(std::isnan(metric->Value()));
  metric->Update(labels, predictions);
  return metric->Value();
}

TEST(Metric, ScoresClassesAndPassesOverIgnoredLabels) {
  const NDArray labels = Array<int32_t>({4}, {0, 1, -1, 1});
  const NDArray scores = Array({4, 2}, {0.5, 0.5, 0.75, 0.25, 1, 0, 0, 1});
  const Attributes ignore = {{"ignore_label", "-1"}};
  EXPECT_DOUBLE_EQ(ScoreBy("accuracy", ignore, labels, scores), 2.0 / 3);
  EXPECT_NEAR(ScoreBy("cross-entropy", ignore, labels, scores), std::log(2), 1e-9);
  EXPECT_NEAR(ScoreBy("perplexity", ignore, labels, scores), 2, 1e-9);
  EXPECT_EQ(ScoreBy("accuracy", {}, Array({1}, {0}), Array({1, 2}, {NAN, NAN})), 0);
}

TEST(Metric, ARefusedBatchChangesNothing) {
  const std::unique_ptr<Metric> metric = Metric::Create("accuracy");
  const NDArray scores = Array({2, 2}, {1, 0, 1, 0});
  metric->Update(Array({2}, {0, 1}), scores);
  EXPECT_THAT(
      [&] {
        metric->Update(Array({2}, {0, 2}), scores);
      },
      FailsWith("metric accuracy", "sample 1 is 2", "0 to 1"));
  EXPECT_THAT([&] { metric->Update(Array({3}, {0, 0, 0}), scores); }, FailsWith("(2, 2)", "(3,)"));
  EXPECT_EQ(metric->Value(), 0.5);
}

TEST(Metric, BadNamesAndSettingsAreNamed) {
  EXPECT_THAT([] { Metric::Create("acuracy"); }, FailsWith("did you mean 'accuracy'"));
  EXPECT_THAT([] { Metric::Create("top_k_accuracy"); }, FailsWith("top_k is required"));
  EXPECT_THAT(
      [] {
        ScoreBy("f1", {}, Array({1}, {0}), Array({1, 3}, {1, 0, 0}));
      },
      FailsWith("two classes"));
  EXPECT_THAT(
      [] {
        ScoreBy("mse", {}, Array({1}, {0}), Array({2}, {1, 0}));
      },
      FailsWith("(2,)", "(1,)"));
}

}  // namespace
}  // namespace shoal
