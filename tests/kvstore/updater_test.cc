#include <cmath>
#include <numeric>

#include <shoal/kvstore/updater.h>

#include "arrays.h"
#include "support/expect.h"
#include "workload.h"

namespace shoal {
namespace {

using test::FailsWith;
using Doubles = std::vector<double>;

// One thread, because OpenMP's threads do not survive the forks of other tests.
std::unique_ptr<Engine> MakeEngine() { return Engine::Create({.cpu_threads = 1}); }

// PyTorch's AdamW after its clip_grad_norm_, in float64, over all weights as one vector.
struct Reference {
  static constexpr double kRescale = 0.5;
  static constexpr double kMaxNorm = 200;
  Doubles weights;
  Doubles means = Doubles(weights.size());
  Doubles squares = Doubles(weights.size());

  // Returns whether it clipped.
  bool Step(int step, double lr, const Doubles& gradients) {
    const double norm = kRescale * std::sqrt(std::inner_product(gradients.begin(), gradients.end(),
                                                                gradients.begin(), 0.0));
    for (size_t i = 0; i < weights.size(); ++i) {
      const double gradient = gradients[i] * kRescale * std::min(1.0, kMaxNorm / norm);
      means[i] = 0.8 * means[i] + 0.2 * gradient;
      squares[i] = 0.99 * squares[i] + 0.01 * gradient * gradient;
      const double deviation = std::sqrt(squares[i] / (1 - std::pow(0.99, step)));
      weights[i] *= 1 - lr * 0.1;
      weights[i] -= lr * means[i] / (1 - std::pow(0.8, step)) / (deviation + 0.5);
    }
    return norm > kMaxNorm;
  }
};

TEST(Updater, ClippedAdamWFollowsAFloat64ReferenceAcrossContexts) {
  const std::unique_ptr<Engine> engine = MakeEngine();
  std::mt19937_64 random(1);
  std::vector<Trainable> trainables;
  Doubles first;
  for (const int64_t size : {5, 0, 20'011, 2048}) {
    const std::vector<float> values = protocol::RandomFloats(random, size);
    first.insert(first.end(), values.begin(), values.end());
    trainables.push_back({StrCat("w", size), test::Vector(*engine, values, Context::Cpu(size % 2)),
                          test::Vector(*engine, values)});
  }
  Updater updater({"adamw",
                   {{"lr", "0.3"},
                    {"warmup_steps", "3"},
                    {"wd", "0.1"},
                    {"beta1", "0.8"},
                    {"beta2", "0.99"},
                    {"epsilon", "0.5"},
                    {"rescale_grad", "0.5"},
                    {"clip_global_norm", "200"}}},
                  trainables);
  Reference reference{first};
  for (int step = 1; step <= 6; ++step) {
    Doubles gradients;
    for (const Trainable& trainable : trainables) {
      std::vector<float> values = protocol::RandomFloats(random, trainable.weight.size());
      for (float& value : values) value *= step % 2 == 0 ? 1 : 0.1F;
      trainable.gradient.CopyFrom(values);
      gradients.insert(gradients.end(), values.begin(), values.end());
    }
    updater.Step();
    EXPECT_EQ(reference.Step(step, 0.1 * std::min(step, 3), gradients), step % 2 == 0);
  }
  auto expected = reference.weights.begin();
  for (const Trainable& trainable : trainables) {
    for (const float weight : trainable.weight.ToVector()) {
      ASSERT_NEAR(weight, *expected, 1e-5 * (1 + std::abs(*expected))) << trainable.name;
      ++expected;
    }
  }
}

TEST(Updater, ClipsGradientsWhoseSquaresOverflowFloat32) {
  const std::unique_ptr<Engine> engine = MakeEngine();
  const NDArray weight = test::Vector<float>(*engine, {0, 0});
  Updater({"sgd", {{"lr", "1"}, {"clip_global_norm", "10"}}},
          {{"w", weight, test::Vector<float>(*engine, {3e30F, -4e30F})}})
      .Step();
  EXPECT_THAT(weight.ToVector(), testing::ElementsAre(testing::FloatEq(-6), testing::FloatEq(8)));
}

TEST(Updater, AFailedGradientStopsTheWholeClippedStepAndNoLaterOne) {
  const std::unique_ptr<Engine> engine = MakeEngine();
  const auto make = [&](float value, int cpu) {
    return test::Vector<float>(*engine, {value}, Context::Cpu(cpu));
  };
  const Trainable a{"a", make(0, 0), make(3, 0)};
  const Trainable b{"b", make(0, 1), make(4, 1)};
  Updater updater({"sgd", {{"lr", "1"}, {"clip_global_norm", "2.5"}}}, {a, b});
  engine->Push({.writes = {b.gradient.var()}}, [](const RunContext&) { Fail("bad kernel"); });
  updater.Step();
  EXPECT_THAT([&] { a.weight.WaitToRead(); }, FailsWith("bad kernel"));
  b.gradient.CopyFrom(std::vector<float>{4});
  updater.Step();
  EXPECT_EQ(a.weight.ToVector()[0], -1.5);
  EXPECT_EQ(b.weight.ToVector()[0], -2);
}

TEST(Updater, RefusesArraysThatDoNotFit) {
  const std::unique_ptr<Engine> engine = MakeEngine();
  const NDArray one = test::Vector<float>(*engine, {1});
  const NDArray two = test::Vector<float>(*engine, {1, 2});
  const auto with = [](const std::vector<Trainable>& trainables) {
    return [trainables] { Updater({}, trainables).Step(); };
  };
  EXPECT_THAT(with({{"w", one, two}}), FailsWith("'w'", "(1,)", "(2,)"));
  EXPECT_THAT(with({{"w", one, {}}}), FailsWith("'w'", "null gradient"));
  EXPECT_THAT(with({{"w", one, one}, {"w", two, two}}), FailsWith("'w'", "twice"));
}

}  // namespace
}  // namespace shoal
