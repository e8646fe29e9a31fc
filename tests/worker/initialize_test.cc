#include <cmath>

#include <shoal/worker/initialize.h>

#include "support/expect.h"

namespace shoal {
namespace {

using test::FailsWith;

std::vector<float> Initialized(const std::string& name, const Shape& shape,
                               const InitializeOptions& options = {}) {
  const NDArray array(shape);
  Initialize(name, array, options);
  return array.ToVector();
}

TEST(Initialize, DependsOnTheNameAndTheSeedAlone) {
  const std::vector<float> first = Initialized("a_weight", {4, 5}, {.seed = 1});
  EXPECT_NE(Initialized("b_weight", {4, 5}, {.seed = 1}), first);
  EXPECT_NE(Initialized("a_weight", {4, 5}, {.seed = 2}), first);
  const NDArray wide({4, 5}, {}, DType::kFloat64);
  Initialize("a_weight", wide, {.seed = 1});
  EXPECT_EQ(wide.ToVector<double>(), std::vector<double>(first.begin(), first.end()));
}

TEST(Initialize, AnRnnsPackedVectorIsRandom) {
  EXPECT_EQ(Initialized("lstm_parameters", {99}),
            Initialized("lstm_parameters", {99}, {"uniform"}));
  EXPECT_THAT(Initialized("lstm_parameters", {99}), testing::Each(testing::Ne(0)));
}

TEST(Initialize, OrthogonalVectorsAreAlongTheLongerAxis) {
  for (const Shape& shape : {Shape{7, 3, 4}, Shape{12, 5}, Shape{30, 30}}) {
    const std::vector<float> values = Initialized("w", shape, {R"(["orthogonal", {"scale": 2}])"});
    const int64_t rows = shape[0];
    const int64_t columns = shape.size() / rows;
    const auto at = [&](int64_t vector, int64_t i) {
      return rows <= columns ? values[vector * columns + i] : values[i * columns + vector];
    };
    for (int64_t a = 0; a < std::min(rows, columns); ++a) {
      for (int64_t b = 0; b <= a; ++b) {
        double dot = 0;
        for (int64_t i = 0; i < std::max(rows, columns); ++i) dot += at(a, i) * at(b, i);
        ASSERT_NEAR(dot, a == b ? 4 : 0, 1e-5) << shape;
      }
    }
  }
}

TEST(Initialize, BadInitializersNameTheVariableAndTheRule) {
  const auto with = [](const std::string& initializer) {
    return [initializer] { Initialized("w", {6}, {initializer}); };
  };
  EXPECT_THAT(with("xavir"), FailsWith("'w'", "did you mean 'xavier'"));
  EXPECT_THAT(with(R"(["normal", {"sigm": 1}])"), FailsWith("'w'", "did you mean 'sigma'"));
  EXPECT_THAT(with("xavier"), FailsWith("two axes", "(6,)"));
  EXPECT_THAT(with("bilinear"), FailsWith("four axes", "(6,)"));
  EXPECT_THAT(with("lstmbias"), FailsWith("four gates", "(6,)"));
  EXPECT_THAT(with(R"(["constant", {"value": [1, 2]}])"), FailsWith("2 values", "(6,)"));
  EXPECT_THAT(with(R"(["uniform", {"scale": 1e99}])"), FailsWith("finite"));
  EXPECT_THAT(with(std::string(100'000, '[')), FailsWith("nested"));
}

}  // namespace
}  // namespace shoal
