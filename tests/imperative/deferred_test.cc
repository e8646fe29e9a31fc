#include <thread>

#include <shoal/graph/arithmetic.h>
#include <shoal/graph/deferred.h>

#include "imperative/square.h"
#include "support/direct_calls.h"
#include "support/expect.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

TEST(Deferred, CallsOnOneStateRunInTheOrderRecordedWhicheverIsReadFirst) {
  const NDArray one = Invoke("_ones", {}, {{"shape", "(1,)"}});
  const NDArray momentum = Invoke("_zeros", {}, {{"shape", "(1,)"}});
  const deferred::Scope scope;
  std::vector<NDArray> weights(3);
  for (NDArray& weight : weights) {
    weight = Invoke("sgd_mom_update", {one, one, momentum}, {{"lr", "1"}, {"momentum", "0.5"}});
  }
  EXPECT_EQ(weights[1].ToVector(), Values{-0.5});
  EXPECT_FALSE(deferred::IsComputed(weights[2]));
  EXPECT_EQ(weights[0].ToVector(), Values{0});
  EXPECT_EQ(weights[2].ToVector(), Values{-0.75});
}

TEST(Deferred, GivesTheExecutorsOutputsAndItsSymbolOnRandomGraphs) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol oracle(graph.symbol, graph.shapes, {.optimize = false});
    DirectCalls direct(graph.symbol, oracle);
    for (const auto& [name, array] : direct.arrays) deferred::SetVariable(array, name);
    {
      // The mode and the random numbers are those of the call, not of the read.
      const auto train = autograd::TrainMode();
      const deferred::Scope scope;
      direct.Forward();
    }
    EXPECT_EQ(deferred::GetSymbol(direct.outputs).ToJson(), graph.symbol.ToJson());
    oracle.Forward(/*is_train=*/true);
    direct.ExpectResultsOf(oracle);
    EXPECT_EQ(deferred::GetSymbol(direct.outputs).ToJson(), graph.symbol.ToJson());
  }
}

TEST(Deferred, RecordsShapesAndTypesAndTakesNoMemory) {
  const NDArray x = ArrayOf({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_TRUE(deferred::IsNone(x));
  deferred::SetVariable(x, "x");
  const int64_t before = UsedBytes();
  const NDArray y = deferred::Create("Concat", {x, x}, {{"dim", "0"}}, {.name = "twice"}).at(0);
  const NDArray huge = deferred::Create("_zeros", {}, {{"shape", "(1000000,1000000)"}}).at(0);
  EXPECT_FALSE(deferred::IsDeferring());
  EXPECT_EQ(y.Slice(1, 4).shape(), (Shape{3, 3}));
  EXPECT_EQ(huge.dtype(), DType::kFloat32);
  EXPECT_EQ(UsedBytes(), before);

  EXPECT_FALSE(deferred::IsNone(x) || deferred::IsNone(y));
  EXPECT_TRUE(deferred::IsComputed(x));
  EXPECT_FALSE(deferred::IsComputed(y));
  EXPECT_EQ(deferred::Get(x).name, "x");
  const deferred::Info info = deferred::Get(y);
  EXPECT_EQ(info.op + " " + info.name + " " + info.settings.at("dim"), "Concat twice 0");
  EXPECT_EQ(info.input_shapes, (std::vector<Shape>{{2, 3}, {2, 3}}));
}

TEST(Deferred, AReadComputesJustWhatItNeedsOnce) {
  const deferred::Scope scope;
  const NDArray shared = Square(ArrayOf({2, 3}));
  const NDArray left = Square(shared.Slice(1, 2)) + Square(shared.Slice(0, 1));
  const NDArray right = Square(shared);
  const int before = GetSquareCounts().forward_runs;
  EXPECT_EQ(left.ToVector(), Values{81 + 16});
  EXPECT_EQ(left.ToVector(), Values{81 + 16});
  EXPECT_TRUE(deferred::IsComputed(shared));
  EXPECT_FALSE(deferred::IsComputed(right));
  EXPECT_EQ(shared.ToVector(), (Values{4, 9}));
  EXPECT_EQ(GetSquareCounts().forward_runs, before + 3);
  EXPECT_EQ(right.ToVector(), (Values{16, 81}));
  EXPECT_EQ(GetSquareCounts().forward_runs, before + 4);
}

TEST(Deferred, EveryKindOfReadComputes) {
  const std::vector<std::function<void(const NDArray&)>> reads = {
      deferred::Compute,
      [](const NDArray& y) { y.WaitToRead(); },
      [](const NDArray& y) {
        y.Reshape({1, 1}).CopyTo(NDArray(Shape{1}));
      },
      [](const NDArray& y) { y.Detach(); },
      [](const NDArray& y) { Square(y); },
      [](const NDArray& y) {
        Executor(-Symbol::Variable("y"), {.arguments = {{"y", y}}}).Forward(false);
      },
  };
  for (const auto& read : reads) {
    const NDArray y = deferred::Create("negative", {ArrayOf({2})}).at(0);
    read(y);
    EXPECT_TRUE(deferred::IsComputed(y));
    EXPECT_EQ(y.ToVector(), Values{-2});
  }
}

TEST(Deferred, ComputingReleasesTheInputs) {
  const int64_t before = UsedBytes();
  const deferred::Scope scope;
  const NDArray y = Square(Square(ArrayOf(Values(1024, 1)) + ArrayOf(Values(1024, 1))));
  EXPECT_EQ(UsedBytes() - before, 2 * y.size_bytes());
  deferred::Compute(y);
  EXPECT_EQ(UsedBytes() - before, y.size_bytes());
}

TEST(Deferred, TheOutputsOfOneCallAreComputedTogether) {
  const NDArray momentum = ArrayOf({0});
  const deferred::Scope scope;
  const std::vector<NDArray> parts =
      InvokeAll("SliceChannel", {ArrayOf({1, 2}, {1, 2})}, {{"num_outputs", "2"}});
  const NDArray updated = Invoke("sgd_mom_update", {ArrayOf({1}), parts[1].Reshape({1}), momentum},
                                 {{"lr", "1"}, {"momentum", "0.5"}});
  EXPECT_EQ(deferred::Get(parts[1]).output, 1);
  EXPECT_EQ(momentum.ToVector(), Values{0});
  EXPECT_EQ(updated.ToVector(), Values{-1});
  EXPECT_EQ(momentum.ToVector(), Values{-2});
  EXPECT_TRUE(deferred::IsComputed(parts[0]));
  EXPECT_EQ(parts[0].ToVector(), Values{1});
}

TEST(Deferred, WritingInPlaceToARecordedArrayIsAnError) {
  const std::vector<std::function<void(const NDArray&)>> writes = {
      [](const NDArray& x) { x.SetZero(); },
      [](const NDArray& x) { x.Slice(1, 2).CopyFrom(Values{1}); },
      [](const NDArray& x) {
        ArrayOf({1, 2}).CopyTo(x);
      },
      [](const NDArray& x) { x.WaitToWrite(); },
      [](const NDArray& x) {
        Square(ArrayOf({1, 2}), {}, {.outputs = {x}});
      },
  };
  for (const auto& write : writes) {
    const NDArray x = ArrayOf({2, 3});
    deferred::SetVariable(x, "x");
    const NDArray y = deferred::Create("elemwise_add", {x, x}, {}, {.name = "twice"}).at(0);
    EXPECT_THAT([&] { write(x); }, FailsWith("in place", "variable 'x'", "has not run"));
    EXPECT_THAT([&] { write(y); }, FailsWith("in place", "(", "elemwise_add 'twice'"));
    EXPECT_FALSE(deferred::IsComputed(y));
    EXPECT_EQ(y.ToVector(), (Values{4, 6}));
    EXPECT_THAT([&] { write(y); }, FailsWith("in place", "Clear"));
    deferred::Clear(y);
    EXPECT_NO_THROW(write(x));
    EXPECT_NO_THROW(write(y));
  }
  const deferred::Scope scope;
  EXPECT_THAT([] { ArrayOf({1}) += 1; }, FailsWith("_plus_scalar", "deferred", "in place"));
}

TEST(Deferred, AWriteBehindItsBackFailsTheRead) {
  const NDArray x = ArrayOf({2});
  const NDArray y = deferred::Create("negative", {x}).at(0);
  x.Detach().SetZero();
  EXPECT_THAT([&] { y.WaitToRead(); }, FailsWith("negative", "data was overwritten"));
}

TEST(Deferred, ClearForgetsOneArrayAndLeavesItsReaders) {
  const NDArray x = ArrayOf({2});
  const deferred::Scope scope;
  const NDArray y = Square(x);
  const NDArray z = Square(y);
  const NDArray dropped = Square(x);
  deferred::Clear(y);
  deferred::Clear(dropped);
  EXPECT_TRUE(deferred::IsNone(y));
  EXPECT_FALSE(deferred::IsComputed(y));
  EXPECT_THAT([&] { y.WaitToRead(); }, FailsWith("no value", "Clear"));
  EXPECT_EQ(z.ToVector(), Values{16});
  EXPECT_NO_THROW(x.SetZero());
}

TEST(Deferred, TheSymbolBindsAtAnotherBatchSizeAndTrains) {
  const NDArray weight = ArrayOf({0, 0, 0, 0}, {2, 2});
  const Symbol symbol = [&] {
    const NDArray data(Shape{1, 1, 2});
    const NDArray label(Shape{1});
    deferred::SetVariable(data, "data");
    deferred::SetVariable(label, "label");
    deferred::SetVariable(weight, Symbol::Variable("weight", {{"lr_mult", "2"}}));
    const deferred::Scope scope;
    const NDArray scores = Invoke("FullyConnected", {(data * 2).Reshape({1, 2}), weight},
                                  {{"num_hidden", "2"}, {"no_bias", "true"}});
    return deferred::GetSymbol({Invoke("SoftmaxOutput", {scores, label})});
  }();
  EXPECT_EQ(symbol.ListVariableAttributes().at("weight").at("__lr_mult__"), "2");
  const NDArray gradient(weight.shape());
  Executor executor(Symbol::FromJson(symbol.ToJson()),
                    {.arguments = {{"data", ArrayOf({1, 0, 0, 1}, {2, 1, 2})},
                                   {"label", ArrayOf({1, 0})},
                                   {"weight", weight}},
                     .gradients = {{"weight", gradient}}});
  for (int step = 0; step < 50; ++step) {
    executor.Forward(true);
    executor.Backward();
    weight -= gradient;
  }
  executor.Forward(false);
  EXPECT_TRUE(AllClose(executor.outputs()[0].ToVector(), {0, 1, 1, 0}, 0.01));
}

TEST(Deferred, ThreadsMayReadOneRecord) {
  const int before = GetSquareCounts().forward_runs;
  const NDArray one = ArrayOf({1});
  NDArray shared = one;
  {
    const deferred::Scope scope;
    for (int i = 0; i < 50; ++i) shared = Square(shared);
  }
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const deferred::Scope scope;
      EXPECT_EQ((shared + one).ToVector(), Values{2});
      EXPECT_EQ(shared.ToVector(), Values{1});
    });
  }
  threads.clear();
  EXPECT_EQ(GetSquareCounts().forward_runs, before + 50);
}

TEST(Deferred, BadInputIsRefused) {
  const NDArray x = ArrayOf({1, 2});
  deferred::SetVariable(x, "x");
  deferred::SetVariable(x, "x");
  EXPECT_THAT([&] { deferred::SetVariable(x, "y"); }, FailsWith("'y'", "variable 'x'", "Clear"));
  EXPECT_THAT([&] { deferred::SetVariable(x, -Symbol::Variable("y")); }, FailsWith("one variable"));
  EXPECT_THAT([&] { deferred::Get(ArrayOf({1})); }, FailsWith("nothing is recorded"));
  EXPECT_THAT(([&] { deferred::GetSymbol({x, ArrayOf({1})}); }), FailsWith("output 1"));
  const deferred::Scope scope;
  EXPECT_THAT(([&] { x + ArrayOf({1, 2, 3}); }), FailsWith("(2,)", "(3,)"));
  const NDArray y = Invoke("elemwise_add", {x, ArrayOf({1, 2})}, {}, {.name = "sum"});
  EXPECT_THAT([&] { deferred::GetSymbol({y}); }, FailsWith("rhs of 'sum'", "SetVariable"));
  const auto record = autograd::Record();
  EXPECT_THAT([&] { x + x; }, FailsWith("deferred while autograd records"));
  EXPECT_EQ(y.ToVector(), (Values{2, 4}));
}

}  // namespace
}  // namespace shoal::test
