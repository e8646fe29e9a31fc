#include <future>
#include <thread>

#include <shoal/graph/arithmetic.h>

#include "imperative/square.h"
#include "support/direct_calls.h"
#include "support/expect.h"
#include "support/operator_cases.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

TEST(DirectCall, GivesTheExecutorsOutputsInPredictMode) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol oracle(graph.symbol, graph.shapes, {.optimize = false});
    DirectCalls direct(graph.symbol, oracle);
    oracle.Forward(/*is_train=*/false);
    direct.Forward();
    direct.ExpectResultsOf(oracle);
  }
}

// Moves `argument` to the start of new memory, and returns an output that starts there too.
NDArray OverlapWithOutput(NDArray& argument, const Shape& output) {
  const NDArray memory(Shape{std::max(output.size(), argument.size())});
  argument.CopyTo(WindowOf(memory, 0, argument.shape()));
  argument = WindowOf(memory, 0, argument.shape());
  return WindowOf(memory, 0, output);
}

TEST(DirectCall, EveryOperatorMayOverwriteAnyArgument) {
  for (const OperatorCase& c : OperatorCases()) {
    SCOPED_TRACE(c);
    const Symbol symbol = c.MakeSymbol();
    BoundSymbol oracle(symbol, c.Shapes(), {.optimize = false});
    DirectCalls direct(symbol, oracle);
    oracle.Forward(/*is_train=*/false);
    int arguments = 1;
    for (int target = 0; target < arguments; ++target) {
      SCOPED_TRACE(StrCat("argument ", target));
      direct.Forward([&](std::vector<NDArray>& inputs, CallOptions& options) {
        if (options.name != "op" || inputs.empty()) return;
        const Call call = PrepareCall({c.type, inputs, c.settings, options});
        arguments = call.plan->arguments();
        options.outputs.resize(call.plan->visible_outputs);
        options.outputs[0] = OverlapWithOutput(inputs[target], call.plan->setup.outputs[0].shape);
      });
      direct.ExpectResultsOf(oracle);
    }
  }
}

TEST(DirectCall, WritesToAViewThatOverlapsItsInput) {
  const NDArray x = ArrayOf({1, 2, 3, 4});
  Invoke("elemwise_add", {x.Slice(0, 3), x.Slice(0, 3)}, {}, {.outputs = {x.Slice(1, 4)}});
  EXPECT_EQ(x.ToVector(), (Values{1, 2, 4, 6}));
}

TEST(DirectCall, ReturnsSeveralOutputsAndFillsTheGivenOnes) {
  const NDArray mean(Shape{1});
  const auto scope = autograd::TrainMode();
  const std::vector<NDArray> inputs = {ArrayOf({1, 5}, {2, 1}), ArrayOf({1}), ArrayOf({0}),
                                       ArrayOf({0}), ArrayOf({1})};
  const Attributes settings = {{"output_mean_var", "true"}, {"eps", "0"}};
  const std::vector<NDArray> outputs =
      InvokeAll("BatchNorm", inputs, settings, {.outputs = {{}, mean, {}}});
  ASSERT_EQ(outputs.size(), 3);
  EXPECT_TRUE(AllClose(outputs[0].ToVector(), {-1, 1}));
  EXPECT_EQ(mean.ToVector(), Values{3});
  EXPECT_THAT([&] { Invoke("BatchNorm", inputs, settings); }, FailsWith("3 outputs", "InvokeAll"));
}

TEST(DirectCall, UpdatesAWeightAndItsStateInPlace) {
  const NDArray weight = ArrayOf({1, 2});
  const NDArray momentum = ArrayOf({0, 0});
  for (int step = 0; step < 2; ++step) {
    Invoke("sgd_mom_update", {weight, ArrayOf({4, 8}), momentum},
           {{"lr", "0.25"}, {"momentum", "0.5"}}, {.outputs = {weight}});
  }
  EXPECT_EQ(momentum.ToVector(), (Values{-1.5, -3}));
  EXPECT_EQ(weight.ToVector(), (Values{-1.5, -3}));
}

TEST(DirectCall, WithoutInputsRunsWhereItIsTold) {
  const std::unique_ptr<Engine> engine = Engine::Create({.serial = true});
  const NDArray zeros =
      Invoke("_zeros", {}, {{"shape", "(2,3)"}}, {.ctx = Context::Cpu(2), .engine = engine.get()});
  EXPECT_EQ(zeros.ctx(), Context::Cpu(2));
  EXPECT_EQ(&zeros.engine(), engine.get());
  EXPECT_EQ(zeros.ToVector(), Values(6));

  const NDArray given = ArrayOf({1, 2}, {}, Context::Cpu(1));
  Invoke("_zeros", {}, {}, {.outputs = {given}});
  EXPECT_EQ(given.ToVector(), Values(2));
  EXPECT_THAT([] { Invoke("_zeros", {}); }, FailsWith("_zeros", "shape"));
}

TEST(DirectCall, RandomNumbersFollowFromTheSeedAndTheRandomCallsSince) {
  const auto draw = [](int cpu) {
    return Invoke("_random_normal", {}, {{"shape", "(9,)"}}, {.ctx = Context::Cpu(cpu)}).ToVector();
  };
  SeedRandom(5);
  const Values first = draw(0);
  const Values second = draw(0);
  EXPECT_NE(first, second);
  SeedRandom(5);
  EXPECT_EQ(draw(1), first);
  Square(ArrayOf({1}));
  EXPECT_EQ(draw(0), second);
  SeedRandom(6);
  EXPECT_NE(draw(0), first);
}

TEST(DirectCall, ReturnsBeforeItsInputIsReady) {
  const NDArray x(Shape{1});
  std::promise<void> open;
  Engine::Default().Push({.writes = {x.var()}, .lane = Lane::kCommunicate},
                         [x, opened = open.get_future().share()](const RunContext&) {
                           opened.wait();
                           *x.data<float>() = 3;
                         });
  const NDArray y = Square(x);
  // Nor does it hold up another call of its kernel.
  EXPECT_EQ(Square(ArrayOf({2})).ToVector(), Values{4});
  open.set_value();
  EXPECT_EQ(y.ToVector(), Values{9});
}

TEST(DirectCall, ALoopThatNeverWaitsTakesBoundedMemory) {
  constexpr int64_t kMiB = 1 << 20;
  const int64_t before = UsedBytes();
  NDArray x(Shape{4 * kMiB});
  x.SetZero();
  int64_t most = 0;
  for (int call = 0; call < 48; ++call) {
    x = Invoke("elemwise_add", {x, x});
    most = std::max(most, GetPoolStats(Context::Cpu()).used_bytes - before);
  }
  EXPECT_LE(most, 256 * kMiB + 3 * x.size_bytes());
}

TEST(DirectCall, KernelsAreReusedAndTheirNumberIsBounded) {
  const NDArray x = ArrayOf({2});
  const int made = GetSquareCounts().kernels_made;
  constexpr int kOthers = CallPlan::kMostCached + 100;
  for (int i = 0; i < kOthers; ++i) {
    Square(x, {{"tag", "hot"}});
    Square(x, {{"tag", StrCat(i)}});
  }
  Engine::Default().WaitForAll();
  EXPECT_EQ(GetSquareCounts().kernels_made, made + 1 + kOthers);
  EXPECT_LE(GetSquareCounts().kernels_alive, CallPlan::kMostCached);
  Square(ArrayOf({1, 2}), {{"tag", "hot"}});
  Square(ArrayOf({2}, {}, Context::Cpu(1)), {{"tag", "hot"}});
  EXPECT_EQ(GetSquareCounts().kernels_made, made + 3 + kOthers);
}

TEST(DirectCall, AnAsynchronousKernelRunsOneCallAtATime) {
  for (const bool serial : {false, true}) {
    const std::unique_ptr<Engine> engine = Engine::Create({.serial = serial});
    const NDArray x(Shape{2}, Context::Cpu(), DType::kFloat32, *engine);
    x.CopyFrom(Values{2, 3});
    std::vector<NDArray> results(100);
    for (NDArray& y : results) y = Square(Square(x, {{"async", "1"}}), {{"async", "1"}});
    for (const NDArray& y : results) EXPECT_EQ(y.ToVector(), (Values{16, 81}));
  }
  EXPECT_EQ(GetSquareCounts().overlaps, 0);
}

TEST(DirectCall, AKernelsFailureSurfacesAtTheWaitAndNamesTheCall) {
  const NDArray x = ArrayOf({2});
  for (const Attributes& settings : {Attributes{{"fail", "1"}}, {{"fail", "1"}, {"async", "1"}}}) {
    const NDArray y = Square(Square(x, settings, {.name = "broken"}));
    EXPECT_THAT([&] { y.WaitToRead(); }, FailsWith("test_square 'broken': told to fail"));
    EXPECT_EQ(Square(x).ToVector(), Values{4});
  }
}

TEST(DirectCall, ThreadsShareKernelsAndInputs) {
  const NDArray one = ArrayOf({1});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&one] {
      NDArray sum = ArrayOf({0});
      for (int i = 0; i < 300; ++i) sum = sum + Square(one);
      EXPECT_EQ(sum.ToVector(), Values{300});
    });
  }
}

TEST(DirectCall, BadInputNamesTheCallTheRuleAndTheValues) {
  const NDArray x = ArrayOf({1, 2, 3, 4, 5, 6}, {2, 3});
  const NDArray row = ArrayOf({1, 2, 3});
  const auto add = [](const std::vector<NDArray>& inputs, const CallOptions& options = {}) {
    return [=] { Invoke("elemwise_add", inputs, {}, options); };
  };
  EXPECT_THAT([&] { Invoke("Flaten", {x}); }, FailsWith("unknown operator", "'Flatten'"));
  EXPECT_THAT(
      [&] {
        Invoke("Dropout", {x}, {{"mod", "always"}}, {.name = "drop"});
      },
      FailsWith("Dropout 'drop'", "'mod'", "'mode'"));
  EXPECT_THAT(
      [&] {
        Invoke("Concat", {x, x}, {{"num_args", "3"}});
      },
      FailsWith("num_args is 3", "2 inputs"));
  EXPECT_THAT(add({x}), FailsWith("elemwise_add", "2 inputs (lhs, rhs)", "got 1"));
  EXPECT_THAT(add({x, {}}), FailsWith("input 1 is a null array"));
  EXPECT_THAT(add({x, row}), FailsWith("elemwise_add", "(2, 3)", "(3,)"));
  EXPECT_THAT(add({x, x.Slice(0, 0)}), FailsWith("rhs", "(0, 3)", "empty"));
  EXPECT_THAT(add({x, NDArray({2, 3}, {}, DType::kInt32)}), FailsWith("float32", "int32"));
  EXPECT_THAT(add({x, x}, {.outputs = {row}}), FailsWith("output", "(2, 3)", "(3,)"));
  EXPECT_THAT(add({x, x}, {.outputs = {x, x}}), FailsWith("1 outputs", "got 2"));
  EXPECT_THAT(add({x, CopyOf(x, Context::Cpu(1))}), FailsWith("rhs is on cpu:1", "cpu:0"));
  EXPECT_THAT(add({x, x}, {.outputs = {x}, .ctx = Context::Cpu(1)}), FailsWith("output is on"));
  const std::unique_ptr<Engine> other = Engine::Create();
  EXPECT_THAT(add({x, NDArray({2, 3}, {}, DType::kFloat32, *other)}),
              FailsWith("rhs", "another engine"));
  EXPECT_THAT(
      [&] {
        Invoke("BatchNorm", {x, row, row, row, CopyOf(row)});
      },
      FailsWith("gamma and moving_mean share memory"));
  EXPECT_EQ((row + row).ToVector(), (Values{2, 4, 6}));
}

template <class T>
T Formula(const T& a, const T& b) {
  return (1 + a) * (b - 0.5) / (3 - a * 0.25) + 2 / b - (-a + 4) / 8 + 0.1 * b;
}

TEST(Arithmetic, ArraysAndSymbolsAgreeWithNumbers) {
  const Values expected = {static_cast<float>(Formula(1.0, 4.0)),
                           static_cast<float>(Formula(-2.0, 5.0))};
  const NDArray a = ArrayOf({1, -2});
  const NDArray b = ArrayOf({4, 5});
  EXPECT_TRUE(AllClose(Formula(a, b).ToVector(), expected));
  Executor executor(Formula(Symbol::Variable("a"), Symbol::Variable("b")),
                    {.arguments = {{"a", a}, {"b", b}}});
  executor.Forward(false);
  EXPECT_TRUE(AllClose(executor.outputs()[0].ToVector(), expected));
}

TEST(Arithmetic, BroadcastsAndWorksInPlace) {
  const NDArray x = ArrayOf({1, 2, 3, 4}, {2, 2});
  const NDArray row = ArrayOf({2, 4}, {1, 2});
  EXPECT_EQ((row - x).ToVector(), (Values{1, 2, -1, 0}));
  ((x += row) *= x) -= row;
  x /= row;
  EXPECT_EQ(x.ToVector(), (Values{3.5, 8, 11.5, 15}));
  (((x.Slice(1, 2) += 1) *= 4) -= 2) /= 2;
  EXPECT_EQ(x.ToVector(), (Values{3.5, 8, 24, 31}));
  EXPECT_THAT([&] { row += x; }, FailsWith("broadcast_add", "(1, 2)", "(2, 2)"));
}

}  // namespace
}  // namespace shoal::test
