#include <shoal/graph/monitor.h>

#include "layers.h"
#include "support/expect.h"
#include "support/groups.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Requests, AllFourInOneExecutor) {
  const Symbol symbol = Dense(Tanh(Dense(Symbol::Variable("data"), "a", 3), "tanh"), "b", 2);
  BoundSymbol written(symbol, {{"data", {4, 3}}});
  written.ForwardBackward();
  const BoundSymbol given(symbol, {{"data", {4, 3}}});
  BindArrays arrays{.arguments = given.executor.arg_dict(),
                    .gradients = given.executor.grad_dict(),
                    .requests = {{"a_bias", OpRequest::kNull}, {"b_bias", OpRequest::kAdd}}};
  // Each takes the place of an argument that the other's gradient is made from.
  for (const char* name : {"data", "a_weight"}) arrays.gradients[name] = arrays.arguments[name];
  EXPECT_THAT([&] { Executor(symbol, arrays).Forward(true); },
              FailsWith("'a_weight'", "kWriteInplace"));
  for (const char* name : {"data", "a_weight"}) arrays.requests[name] = OpRequest::kWriteInplace;

  Executor executor(symbol, arrays);
  executor.Forward(true);
  executor.Backward(written.heads);
  for (const char* name : {"data", "a_weight", "b_weight"}) {
    EXPECT_EQ(executor.grad_dict().at(name).ToVector(), written.Gradient(name)) << name;
  }
  EXPECT_EQ(given.Gradient("a_bias"), Values(3, 1));
  Values added = written.Gradient("b_bias");
  for (float& value : added) value += 1;
  EXPECT_TRUE(AllClose(given.Gradient("b_bias"), added));
}

TEST(PartialForward, AllItsStepsAreAForward) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol whole(graph.symbol, graph.shapes);
    whole.ForwardBackward();
    BoundSymbol stepped(graph.symbol, graph.shapes);
    stepped.executor.SetRandomPosition({.seed = 7});
    const int nodes = std::ssize(graph.symbol.GetInternals().ListOutputs());
    for (int step = 0; step < nodes; ++step) {
      ASSERT_EQ(stepped.executor.PartialForward(true, step), nodes - step - 1);
    }
    EXPECT_EQ(stepped.executor.PartialForward(true, nodes), 0);
    stepped.executor.Backward(stepped.heads);
    ExpectSameResults(stepped, whole, 3e-4);
  }
}

TEST(PartialForward, RunsOneNodeAtATimeAndInOrder) {
  const Symbol dense = Dense(Symbol::Variable("data"), "fc", 1, {{"ctx_group", "a"}});
  Executor executor =
      Executor::SimpleBind(Symbol::Group({dense, Tanh(dense, "tanh", {{"ctx_group", "b"}})}),
                           {.shapes = {{"data", {1, 1}}}},
                           {.group_to_ctx = {{"a", Context::Cpu(1)}, {"b", Context::Cpu(2)}}});
  executor.arg_dict().at("fc_bias").CopyFrom<float>({100});
  const std::vector<NDArray> outputs = executor.outputs();
  const auto read = [&] { return Values{outputs[0].ToVector()[0], outputs[1].ToVector()[0]}; };
  EXPECT_THAT([&] { executor.PartialForward(true, 1); }, FailsWith("step 1", "next is 0"));
  EXPECT_THAT([&] { executor.PartialForward(true, -1); }, FailsWith("-1", "0 to 4"));
  for (int step = 0; step < 3; ++step) executor.PartialForward(true, step);
  EXPECT_THAT(read(), ElementsAre(0, 0));
  EXPECT_THAT([&] { executor.PartialForward(true, 4); }, FailsWith("step 4", "next is 3"));
  EXPECT_THAT([&] { executor.PartialForward(false, 3); }, FailsWith("is_train"));
  EXPECT_EQ(executor.PartialForward(true, 3), 1);
  EXPECT_THAT(read(), ElementsAre(100, 0));
  EXPECT_THAT([&] { executor.Backward(outputs); }, FailsWith("4 of 5 steps"));
  EXPECT_EQ(executor.PartialForward(true, 4), 0);
  EXPECT_THAT(read(), ElementsAre(100, 1));
}

TEST(Monitor, SeesEveryNamedOutputAsGetInternalsShowsIt) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol monitored(graph.symbol, graph.shapes, {.recompute = true});
    ArrayMap seen;
    monitored.executor.SetMonitorCallback([&](const std::string& name, const NDArray& value) {
      EXPECT_TRUE(seen.emplace(name, value).second) << name;
    });
    monitored.ForwardBackward();

    const Symbol internals = graph.symbol.GetInternals();
    BoundSymbol shown(internals, graph.shapes, {.optimize = false});
    shown.Forward();
    const std::vector<std::string> names = internals.ListOutputs();
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i].ends_with("_output")) continue;
      EXPECT_EQ(seen.at(names[i]).ToVector(), shown.executor.outputs()[i].ToVector()) << names[i];
    }
    BoundSymbol plain(graph.symbol, graph.shapes);
    plain.ForwardBackward();
    ExpectSameResults(monitored, plain, 3e-4);
  }
}

TEST(Monitor, ReadsInputsOutputsAndGradientsUntilItIsRemoved) {
  BoundSymbol bound(Dense(Symbol::Variable("x"), "fc", 1, {{"no_bias", "true"}}), {{"x", {2, 1}}});
  bound.Set("x", {1, 7});
  bound.Set("fc_weight", {2});
  bound.heads[0].CopyFrom<float>({3, 3});
  Monitor monitor;
  monitor.Install(bound.executor, /*monitor_all=*/true);
  bound.ForwardBackward();
  std::vector<std::string> readings;
  for (const auto& [name, value] : monitor.TakeReadings())
    readings.push_back(StrCat(name, " ", value));
  EXPECT_THAT(readings, ElementsAre("x 5", "fc_data 5", "fc_weight 2", "fc_weight 2",
                                    "fc_output 10", "fc_backward_data 6", "fc_backward_weight 24"));

  bound.executor.SetMonitorCallback(
      [](const std::string& name, const NDArray&) { Fail("saw ", name); });
  EXPECT_THAT([&] { bound.Forward(); }, FailsWith("saw fc_output"));
  EXPECT_THAT([&] { bound.executor.Backward(bound.heads); }, FailsWith("call Forward first"));
  bound.executor.SetMonitorCallback(nullptr);
  EXPECT_THAT(bound.Forward(), ElementsAre(2, 14));
  EXPECT_THAT(monitor.TakeReadings(), testing::IsEmpty());
}

TEST(Recompute, GivesTheSameBitsWithDropoutAndBatchNorm) {
  std::string plans;
  for (uint32_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed, 24);
    BoundSymbol kept(graph.symbol, graph.shapes, {.optimize = seed % 2 == 0});
    BoundSymbol repeated(graph.symbol, graph.shapes,
                         {.optimize = seed % 2 == 0, .recompute = true});
    for (const bool is_train : {true, false, true}) {
      kept.ForwardBackward(is_train);
      repeated.ForwardBackward(is_train);
      ASSERT_TRUE(repeated.Results() == kept.Results());
    }
    EXPECT_LE(repeated.executor.planned_bytes(), kept.executor.planned_bytes());
    plans += repeated.executor.DebugStr();
  }
  EXPECT_THAT(plans, testing::AllOf(HasSubstr("repetition of Dropout"),
                                    HasSubstr("repetition of BatchNorm")));
}

TEST(Recompute, HalvesTheArenaOfADeepNetwork) {
  Symbol net = Symbol::Variable("data");
  for (int layer = 0; layer < 40; ++layer) {
    net = Tanh(Dense(net, StrCat("fc", layer), 32), StrCat("tanh", layer));
  }
  const BindInputs inputs{.shapes = {{"data", {4096, 32}}}};
  EXPECT_LE(2 * Executor::SimpleBind(net, inputs, {.recompute = true}).planned_bytes(),
            Executor::SimpleBind(net, inputs).planned_bytes());
}

}  // namespace
}  // namespace shoal::test
