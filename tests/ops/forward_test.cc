#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/operator_cases.h"
#include "support/picker.h"

namespace shoal::test {
namespace {

Values Apply(const OperatorCase& c, const Values& data) {
  BoundSymbol bound(c.MakeSymbol(), c.Shapes());
  bound.Set("in0", data);
  return bound.Forward();
}

TEST(FullyConnected, MatchesPlainLoops) {
  const OperatorCase c{"FullyConnected", {{"num_hidden", "19"}}, {{5, 3, 11}}};
  BoundSymbol bound(c.MakeSymbol(), c.Shapes());
  const Values x = bound.Argument("in0");
  const Values w = bound.Argument("op_weight");
  const Values b = bound.Argument("op_bias");
  Values expected;
  for (ptrdiff_t i = 0; i < ptrdiff_t{5} * 19; ++i) {
    const auto row = x.begin() + i / 19 * 33;
    expected.push_back(std::inner_product(row, row + 33, w.begin() + i % 19 * 33, b[i % 19]));
  }
  EXPECT_TRUE(AllClose(bound.Forward(), expected));
}

TEST(Convolution, MatchesPlainLoopsOnRandomSettings) {
  for (uint32_t seed = 0; seed < 25; ++seed) {
    std::mt19937 random(seed);
    const Picker<> pick{random};
    const int64_t groups = pick({1, 1, 2});
    const int64_t in = pick({1, 3, 16, 20});  // For each group.
    const int64_t out = pick({1, 5, 16, 32});
    const int64_t k = pick({1, 2, 3});
    const int64_t stride = pick({1, 2});
    const int64_t dilate = pick({1, 2});
    const int64_t pad = pick({0, 1});
    const int64_t size = pick({5, 8});
    const auto pair = [](int64_t value) { return StrCat(Shape{value, value}); };
    const OperatorCase c{"Convolution",
                         {{"kernel", pair(k)},
                          {"stride", pair(stride)},
                          {"dilate", pair(dilate)},
                          {"pad", pair(pad)},
                          {"num_filter", StrCat(out * groups)},
                          {"num_group", StrCat(groups)}},
                         {{2, in * groups, size, size}}};
    BoundSymbol bound(c.MakeSymbol(), c.Shapes());
    const Values x = bound.Argument("in0");
    const Values w = bound.Argument("op_weight");
    const Values b = bound.Argument("op_bias");
    const int64_t side = (size + 2 * pad - (k - 1) * dilate - 1) / stride + 1;
    Values expected(2 * out * groups * side * side);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t filter = i / side / side % (out * groups);
      const int64_t first_plane = (i / side / side / (out * groups) * groups + filter / out) * in;
      expected[i] = b[filter];
      for (int64_t tap = 0; tap < in * k * k; ++tap) {
        const int64_t row = i / side % side * stride - pad + tap / k % k * dilate;
        const int64_t column = i % side * stride - pad + tap % k * dilate;
        if (row < 0 || row >= size || column < 0 || column >= size) continue;
        expected[i] += x[((first_plane + tap / k / k) * size + row) * size + column] *
                       w[filter * in * k * k + tap];
      }
    }
    EXPECT_TRUE(AllClose(bound.Forward(), expected)) << c;
  }
}

TEST(Pooling, HasMxnetsMeaning) {
  const auto pool = [](Attributes settings) {
    settings.emplace("kernel", "(2,)");
    return Apply({"Pooling", settings, {{1, 1, 5}}}, {-1, -5, 3, 4, 2});
  };
  EXPECT_EQ(pool({}), Values({-1, 3, 4, 4}));
  EXPECT_EQ(pool({{"stride", "2"}}), Values({-1, 4}));
  EXPECT_EQ(pool({{"stride", "2"}, {"pooling_convention", "full"}}), Values({-1, 4, 2}));
  EXPECT_EQ(pool({{"stride", "2"}, {"pad", "1"}}), Values({-1, 3, 4}));
  EXPECT_EQ(pool({{"stride", "2"}, {"pad", "1"}, {"pool_type", "avg"}}), Values({-0.5, -1, 3}));
  EXPECT_EQ(pool({{"stride", "2"}, {"pad", "1"}, {"pool_type", "avg"}, {"count_include_pad", "0"}}),
            Values({-1, -1, 3}));
  // The overhang of the last window is not counted, even as padding.
  EXPECT_EQ(pool({{"stride", "2"}, {"pool_type", "avg"}, {"pooling_convention", "full"}}),
            Values({-3, 3.5, 2}));
  EXPECT_EQ(pool({{"pool_type", "sum"}, {"global_pool", "true"}}), Values({3}));
  EXPECT_EQ(pool({{"pool_type", "lp"}, {"p_value", "2"}})[2], 5);
}

TEST(BatchNorm, UsesBatchStatisticsAndUpdatesTheMovingOnesInBackward) {
  const OperatorCase c{"BatchNorm", {{"eps", "0"}}, {{2, 1, 2}}};
  BoundSymbol bound(c.MakeSymbol(), c.Shapes());
  const NDArray mean = bound.executor.aux_dict().at("op_moving_mean");
  const NDArray variance = bound.executor.aux_dict().at("op_moving_var");
  mean.CopyFrom<float>({1000});
  variance.CopyFrom<float>({16});
  bound.Set("op_beta", {10});
  bound.Set("in0", {1000, 1004, 1004, 1000});
  EXPECT_TRUE(AllClose(bound.Forward(false), {10, 11, 11, 10}));
  EXPECT_TRUE(AllClose(bound.Forward(true), {9, 11, 11, 9}));
  EXPECT_EQ(mean.ToVector(), Values({1000}));
  bound.executor.Backward(bound.heads);
  EXPECT_TRUE(AllClose(mean.ToVector(), {1000.2F}));
  EXPECT_TRUE(AllClose(variance.ToVector(), {14.8F}));
}

TEST(Dropout, DropsItsShareWhateverTheSplitOfTheBatch) {
  const auto drop = [](int64_t rows, RandomPosition position, bool is_train = true) {
    const OperatorCase c{"Dropout", {{"p", "0.25"}}, {{rows, 1001}}};
    BoundSymbol bound(c.MakeSymbol(), c.Shapes());
    bound.Set("in0", Values(rows * 1001, 3));
    bound.executor.SetRandomPosition(position);
    bound.executor.Forward(is_train);
    return bound.executor.outputs()[0].ToVector();
  };
  const Values whole = drop(8, {.seed = 5, .step = 2});
  EXPECT_NEAR(std::count(whole.begin(), whole.end(), 0), 2002, 150);
  EXPECT_THAT(whole, testing::Each(testing::AnyOf(0, 4)));
  EXPECT_EQ(drop(3, {.seed = 5, .step = 2, .first_sample = 5}),
            Values(whole.begin() + 5005, whole.end()));
  EXPECT_NE(drop(8, {.seed = 5, .step = 3}), whole);
  EXPECT_NE(drop(8, {.seed = 6, .step = 2}), whole);
  EXPECT_THAT(drop(2, {}, false), testing::Each(3));
}

TEST(SmallOperators, GiveKnownValues) {
  const auto activate = [](const char* type) {
    return Apply({"Activation", {{"act_type", type}}, {{1, 2}}}, {-1, 100});
  };
  EXPECT_TRUE(AllClose(activate("relu"), {0, 100}));
  EXPECT_TRUE(AllClose(activate("sigmoid"), {0.268941F, 1}));
  EXPECT_TRUE(AllClose(activate("tanh"), {-0.761594F, 1}));
  EXPECT_TRUE(AllClose(activate("softrelu"), {0.313262F, 100}));
  EXPECT_TRUE(AllClose(activate("softsign"), {-0.5, 0.990099F}));
  EXPECT_TRUE(
      AllClose(Apply({"SoftmaxOutput", {}, {{1, 2}}}, {1000, 1001}), {0.268941F, 0.731059F}));

  const OperatorCase c{"Concat", {}, {{2, 1}, {2, 2}}};
  BoundSymbol bound(c.MakeSymbol(), c.Shapes());
  bound.Set("in0", {1, 2});
  bound.Set("in1", {3, 4, 5, 6});
  EXPECT_EQ(bound.Forward(), Values({1, 3, 4, 2, 5, 6}));
}

TEST(Operators, BadSettingsAndShapesNameTheCause) {
  const auto bind = [](const OperatorCase& c) {
    return [c] { BoundSymbol(c.MakeSymbol(), c.Shapes()); };
  };
  EXPECT_THAT(bind({"Convolutoin", {}, {}}), FailsWith("did you mean 'Convolution'"));
  EXPECT_THAT(bind({"Convolution", {{"kernal", "(3,3)"}}, {}}),
              FailsWith("Convolution 'op'", "did you mean 'kernel'"));
  EXPECT_THAT(bind({"Convolution", {{"kernel", "(3,3)"}}, {}}),
              FailsWith("num_filter is required"));
  EXPECT_THAT(bind({"FullyConnected", {{"num_hidden", "ten"}}, {}}),
              FailsWith("num_hidden is 'ten'"));
  EXPECT_THAT(bind({"Activation", {{"act_type", "gelu"}}, {}}), FailsWith("gelu", "relu, sigmoid"));
  EXPECT_THAT(bind({"Pooling", {{"kernel", "(2,2)"}, {"stride", "(0,1)"}}, {}}),
              FailsWith("stride is (0, 1)"));
  EXPECT_THAT(bind({"Dropout", {{"p", "1.5"}}, {}}), FailsWith("p is 1.5"));
  const Attributes conv = {{"kernel", "(3,3)"}, {"num_filter", "4"}};
  EXPECT_THAT(bind({"Convolution", conv, {{1, 3, 2, 2}}}),
              FailsWith("does not fit", "(1, 3, 2, 2)"));
  EXPECT_THAT(bind({"Convolution", conv, {{1, 3, 5, 5}, {4, 2, 3, 3}}}),
              FailsWith("data has 3 channels but weight expects 2"));
  EXPECT_THAT(bind({"elemwise_add", {}, {{2, 3}, {3, 2}}}), FailsWith("(2, 3)", "(3, 2)"));
  EXPECT_THAT(bind({"Concat", {}, {{2, 3}, {3, 2}}}), FailsWith("arg1 has shape (3, 2)"));
}

}  // namespace
}  // namespace shoal::test
