#include <thread>

#include <shoal/graph/arithmetic.h>

#include "imperative/square.h"
#include "support/direct_calls.h"
#include "support/expect.h"
#include "support/operator_cases.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

using autograd::AttachGradient;
using autograd::Backward;

TEST(Autograd, GivesTheExecutorsResultsOnRandomGraphs) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const OpRequest request = seed % 2 == 0 ? OpRequest::kWrite : OpRequest::kAdd;
    const RandomGraph graph(seed);
    BoundSymbol oracle(graph.symbol, graph.shapes, {.optimize = false}, request);
    DirectCalls direct(graph.symbol, oracle);
    direct.MarkVariables(request);
    for (int step = 0; step < 2; ++step) {
      oracle.ForwardBackward();
      direct.ForwardBackward();
    }
    direct.ExpectResultsOf(oracle, 1e-4);
  }
}

// The second call shares the first one's kernel, which must not remember anything of it.
TEST(Autograd, GivesEveryOperatorsGradientAfterAnotherCallOfIt) {
  for (const OperatorCase& c : OperatorCases()) {
    SCOPED_TRACE(c);
    const Symbol symbol = c.MakeSymbol();
    BoundSymbol oracle(symbol, c.Shapes(), {.optimize = false});
    DirectCalls first(symbol, oracle);
    DirectCalls second(symbol, BoundSymbol(symbol, c.Shapes(), {}, OpRequest::kWrite, 9));
    first.MarkVariables();
    second.MarkVariables();
    const auto scope = autograd::Record();
    first.Forward();
    second.Forward();
    Backward(first.outputs, {.head_gradients = first.heads});
    oracle.ForwardBackward();
    first.ExpectResultsOf(oracle);
  }
}

TEST(Autograd, AUsersKernelMayKeepStateAndBeAsynchronous) {
  for (const Attributes& settings : {Attributes{}, Attributes{{"async", "1"}}}) {
    const NDArray x = ArrayOf({2, 3});
    const NDArray gradient = AttachGradient(x);
    const auto scope = autograd::Record();
    Backward({Square(Square(x, settings), settings)});
    EXPECT_EQ(gradient.ToVector(), (Values{32, 108}));
  }
}

TEST(Autograd, ModesNestAndBelongToTheThread) {
  const auto modes = [] { return std::pair(autograd::IsRecording(), autograd::IsTraining()); };
  const NDArray ones = ArrayOf(Values(64, 1));
  {
    const auto record = autograd::Record();
    EXPECT_EQ(modes(), std::pair(true, true));
    EXPECT_NE(Invoke("Dropout", {ones}).ToVector(), ones.ToVector());
    std::jthread([&] { EXPECT_EQ(modes(), std::pair(false, false)); }).join();
    {
      const auto pause = autograd::Pause();
      EXPECT_EQ(modes(), std::pair(false, false));
      const auto train = autograd::TrainMode();
      EXPECT_EQ(modes(), std::pair(false, true));
    }
    const auto predict = autograd::PredictMode();
    EXPECT_EQ(modes(), std::pair(true, false));
    EXPECT_EQ(Invoke("Dropout", {ones}).ToVector(), ones.ToVector());
  }
  EXPECT_EQ(modes(), std::pair(false, false));
}

TEST(Autograd, PausedDetachedAndUnwantedValuesAreConstants) {
  const NDArray x = ArrayOf({3});
  const NDArray frozen = ArrayOf({5});
  const NDArray gradient = AttachGradient(x);
  autograd::MarkVariable(frozen, {}, OpRequest::kNull);
  const auto scope = autograd::Record();
  const NDArray paused = [&] {
    const auto pause = autograd::Pause();
    return x * x;
  }();
  Backward({x * paused + x * x.Detach() + x * frozen});
  EXPECT_EQ(gradient.ToVector(), Values{9 + 3 + 5});
  EXPECT_EQ(autograd::GradientOf(x).var(), gradient.var());
  EXPECT_TRUE(autograd::GradientOf(frozen).is_null());
}

TEST(Autograd, AVariableThatNoGradientReachesGetsZerosOnlyIfItIsInTheRecord) {
  const NDArray x = ArrayOf({3});
  const NDArray blocked = ArrayOf({5});
  const NDArray unused = ArrayOf({7});
  for (const NDArray& variable : {x, blocked, unused}) AttachGradient(variable).CopyFrom(Values{9});
  const auto scope = autograd::Record();
  Backward({x * Invoke("BlockGrad", {blocked})});
  EXPECT_EQ(autograd::GradientOf(x).ToVector(), Values{5});
  EXPECT_EQ(autograd::GradientOf(blocked).ToVector(), Values{0});
  EXPECT_EQ(autograd::GradientOf(unused).ToVector(), Values{9});
}

TEST(Autograd, ARecordServesOnePassUnlessItIsRetained) {
  const NDArray x = ArrayOf({3});
  const NDArray gradient = AttachGradient(x, OpRequest::kAdd);
  const auto scope = autograd::Record();
  const NDArray shared = Invoke("elemwise_mul", {x, x}, {}, {.name = "shared"});
  const NDArray first = shared + x;
  const NDArray second = shared - x;
  Backward({first}, {.retain_graph = true});
  Backward({first, x}, {.head_gradients = {ArrayOf({10}), {}}});
  EXPECT_EQ(gradient.ToVector(), Values{7 + 70 + 1});
  EXPECT_THAT([&] { Backward({first}); }, FailsWith("freed", "retain_graph"));
  EXPECT_THAT([&] { Backward({second}); }, FailsWith("elemwise_mul 'shared'", "retain_graph"));
  // From now on it is a constant, as a recurrent state is in the next batch.
  Backward({shared * x});
  EXPECT_EQ(gradient.ToVector(), Values{78 + 9});
}

TEST(Autograd, GradientsLeavesTheMarkedArraysAlone) {
  const NDArray x = ArrayOf({2, 3});
  const NDArray gradient = AttachGradient(x);
  const auto scope = autograd::Record();
  const std::vector<NDArray> found = autograd::Gradients({x * x}, {x, x.Slice(1, 2)});
  EXPECT_EQ(found.at(0).ToVector(), (Values{4, 6}));
  EXPECT_EQ(found.at(1).ToVector(), Values{6});
  EXPECT_EQ(gradient.ToVector(), Values(2));
  EXPECT_THAT(
      [&] {
        autograd::Gradients({x * x}, {x, gradient});
      },
      FailsWith("variable 1", "not marked"));
}

TEST(Autograd, KeepsOnlyWhatBackwardReads) {
  const NDArray x = ArrayOf(Values(1024, 1));
  AttachGradient(x);
  const int64_t before = UsedBytes();
  const auto scope = autograd::Record();
  NDArray y = x;
  // A sum needs nothing, and tanh its result.
  for (int i = 0; i < 5; ++i) y = Invoke("Activation", {y + x + x}, {{"act_type", "tanh"}});
  EXPECT_EQ(UsedBytes() - before, 5 * x.size_bytes());
  Backward({y});
  EXPECT_EQ(UsedBytes() - before, x.size_bytes());
}

TEST(Autograd, AnyOverwriteOfWhatBackwardNeedsIsAnError) {
  const std::vector<std::function<void(const NDArray&)>> writes = {
      [](const NDArray& x) { x.SetZero(); },
      [](const NDArray& x) { x.Slice(1, 2).CopyFrom(Values{1}); },
      [](const NDArray& x) { x.Slice(0, 1).CopyTo(x.Detach().Slice(1, 2)); },
      [](const NDArray& x) { x += x; },
      [](const NDArray& x) { x.WaitToWrite(); },
      [](const NDArray& x) { x.engine().Push({.writes = {x.var()}}, [](const RunContext&) {}); },
  };
  for (const bool serial : {false, true}) {
    const std::unique_ptr<Engine> engine = Engine::Create({.serial = serial});
    for (const auto& write : writes) {
      const NDArray x(Shape{2}, Context::Cpu(), DType::kFloat32, *engine);
      x.CopyFrom(Values{1, 2});
      const NDArray gradient = AttachGradient(x);
      autograd::SetRecording(true);
      const NDArray product = x * x;
      const NDArray sum = x + x;
      autograd::SetRecording(false);
      write(x);
      EXPECT_THAT([&] { Backward({product + sum}); }, FailsWith("not recorded"));
      EXPECT_THAT(([&] {
                    Backward({sum, product});
                  }),
                  FailsWith("elemwise_mul", "'lhs'", "(2,)", "overwritten"));
      EXPECT_EQ(gradient.ToVector(), Values(2));
      Backward({sum});
      EXPECT_EQ(gradient.ToVector(), (Values{2, 2}));
    }
  }
}

TEST(Autograd, RecordsWritesInPlaceThatLoseNothing) {
  const NDArray x = ArrayOf({2, 3});
  const NDArray gradient = AttachGradient(x);
  const auto scope = autograd::Record();
  const NDArray y = x * x;
  (y += x) *= 2;
  Backward({y});
  EXPECT_EQ(gradient.ToVector(), (Values{10, 14}));

  const NDArray z = x + x;
  EXPECT_THAT([&] { x += z; }, FailsWith("marked variable", "Pause"));
  EXPECT_THAT([&] { z.Slice(0, 1) += 1; }, FailsWith("(1,)", "(2,)", "whole of a result"));
  z *= z;
  EXPECT_THAT([&] { Backward({z}); }, FailsWith("elemwise_mul", "overwritten"));
  z.SetZero();
  EXPECT_THAT([&] { z + x; }, FailsWith("result of elemwise_mul", "did not record", "Detach"));
}

TEST(Autograd, AGradientArrayMayBeReadByThePassThatWritesIt) {
  const NDArray x = ArrayOf({2});
  const NDArray gradient = ArrayOf({5});
  autograd::MarkVariable(x, gradient);
  const auto scope = autograd::Record();
  Backward({(x * gradient) * x}, {.head_gradients = {gradient}});
  EXPECT_EQ(gradient.ToVector(), Values{2 * 2 * 5 * 5});
}

TEST(Autograd, ViewsCarryGradients) {
  const NDArray x = ArrayOf({1, 2, 3, 4, 5, 6}, {3, 2});
  const NDArray early = x.Reshape({6}).Slice(1, 3);
  const NDArray gradient = AttachGradient(x);
  const auto scope = autograd::Record();
  const NDArray squares = x * x;
  const NDArray y = squares.Slice(2, 3).Reshape({2}) * early + Square(early);
  const NDArray z = x.Slice(0, 2) + x.Slice(1, 3);
  const std::vector<NDArray> heads = {y, z.Slice(1, 2)};
  const Symbol symbol = autograd::GetSymbol(heads, {{"x", x}});
  Backward(heads);
  const Values expected = {0, 25 + 4, 36 + 6 + 1, 1, 2 * 5 * 2 + 1, 2 * 6 * 3 + 1};
  EXPECT_EQ(gradient.ToVector(), expected);

  Executor executor(symbol, {.arguments = {{"x", x}}, .gradients = {{"x", NDArray(x.shape())}}});
  executor.Forward(true);
  executor.Backward({ArrayOf({1, 1}), ArrayOf({1, 1}, {1, 2})});
  EXPECT_EQ(executor.outputs()[0].ToVector(), y.ToVector());
  EXPECT_EQ(executor.grad_dict().at("x").ToVector(), expected);
}

TEST(Autograd, AViewMayBeAVariable) {
  const NDArray all = ArrayOf({1, 2, 3, 4});
  const NDArray gradient = AttachGradient(all.Slice(2, 4));
  EXPECT_THAT([&] { AttachGradient(all.Slice(0, 2)); }, FailsWith("shares its memory", "Detach"));
  const auto scope = autograd::Record();
  EXPECT_THAT([&] { all + all; }, FailsWith("(4,)", "partly within", "(2,)"));
  Backward({all.Slice(0, 2) * all.Slice(2, 4)});
  EXPECT_EQ(gradient.ToVector(), (Values{1, 2}));
}

TEST(Autograd, GradientsCrossContexts) {
  const NDArray x = ArrayOf({2, 3});
  const NDArray gradient = AttachGradient(x);
  const auto scope = autograd::Record();
  const NDArray far = Square(x, {}, {.ctx = Context::Cpu(1)});
  Backward({Invoke("elemwise_mul", {far, x}, {}, {.ctx = Context::Cpu(2)})});
  EXPECT_EQ(gradient.ToVector(), (Values{12, 27}));
}

TEST(Autograd, TheRecordIsTheSymbolThatWasRun) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    const RandomGraph graph(seed);
    DirectCalls direct(graph.symbol, BoundSymbol(graph.symbol, graph.shapes));
    direct.MarkVariables();
    const auto scope = autograd::Record();
    direct.Forward();
    const Symbol named = autograd::GetSymbol(direct.outputs, {{"data", direct.arrays.at("data")}});
    EXPECT_EQ(named.ToJson(), graph.symbol.ToJson()) << "seed " << seed;
  }
}

TEST(Autograd, BadInputIsRefusedAndTheRecordStaysUsable) {
  const NDArray x = ArrayOf({2, 3});
  EXPECT_THAT([&] { autograd::MarkVariable(x, ArrayOf({1})); }, FailsWith("(1,)", "(2,)"));
  EXPECT_THAT([&] { autograd::MarkVariable(x, {}); }, FailsWith("null array"));
  EXPECT_THAT([] { AttachGradient(NDArray({1}, {}, DType::kInt32)); },
              FailsWith("int32", "floating-point"));
  EXPECT_THAT([&] { autograd::MarkVariable({}, x); }, FailsWith("null"));
  const auto scope = autograd::Record();
  autograd::MarkVariable(x, {}, OpRequest::kNull);
  EXPECT_THAT([&] { Backward({x + x}); }, FailsWith("no variable that is marked for a gradient"));
  const NDArray gradient = AttachGradient(x);
  const NDArray y = x * x;
  EXPECT_THAT([&] { Backward({}); }, FailsWith("no arrays"));
  EXPECT_THAT(([&] { Backward({y, gradient}); }), FailsWith("array 1", "not recorded"));
  EXPECT_THAT(([&] {
                Backward({y}, {.head_gradients = {x, x}});
              }),
              FailsWith("2 head gradients for 1 heads"));
  EXPECT_THAT(([&] { Backward({y}, {.head_gradients = {ArrayOf({1})}}); }),
              FailsWith("head gradient 0", "(1,)", "(2,)"));
  const NDArray mean = ArrayOf({0, 0});
  const NDArray normal = Invoke("BatchNorm", {y.Reshape({1, 2}), x, x, mean, ArrayOf({1, 1})});
  EXPECT_THAT(([&] { Backward({x * mean, normal}); }), FailsWith("BatchNorm", "'moving_mean'"));
  Backward({y});
  EXPECT_EQ(gradient.ToVector(), (Values{4, 6}));
}

}  // namespace
}  // namespace shoal::test
