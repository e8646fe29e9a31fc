#include "support/groups.h"

#include <fstream>

#include "layers.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;

BindOptions ThreeCpus() {
  return {.group_to_ctx = {{"a", Context::Cpu(1)}, {"b", Context::Cpu(2)}, {"c", Context::Cpu()}}};
}

Attributes In(const std::string& group) { return {{"ctx_group", group}}; }

int Count(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(Groups, RandomLabelsGiveOneDevicesResults) {
  std::string plans;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    BindOptions options = ThreeCpus();
    options.optimize = seed % 5 != 0;
    options.recompute = seed % 4 == 0;
    plans += ExpectOneDevicesResults(seed, 9, options, 5e-4);
  }
  EXPECT_THAT(plans, testing::AllOf(HasSubstr("from cpu:1 to cpu:2"), HasSubstr("Arena on cpu:2"),
                                    HasSubstr("transfer of the gradient of")));
}

TEST(Groups, AValueIsCopiedOnceToEachDeviceInEachDirection) {
  const Symbol x = Dense(Symbol::Variable("data"), "fc", 4, In("a"));
  const Symbol heads =
      Symbol::Group({Tanh(x, "one", In("b")), Tanh(Tanh(x, "two", In("b")), "follower"),
                     Tanh(x, "three", In("c"))});
  const Executor executor =
      Executor::SimpleBind(heads, {.shapes = {{"data", {2, 3}}}}, ThreeCpus());
  EXPECT_EQ(Count(executor.DebugStr(), "transfer of 'fc_output' from cpu:1"), 2);
  EXPECT_EQ(Count(executor.DebugStr(), "transfer of the gradient of 'fc_output'"), 2);
  EXPECT_EQ(Count(executor.DebugStr(), "transfer"), 4);
  EXPECT_EQ(executor.grad_dict().at("fc_weight").ctx(), Context::Cpu(1));
  EXPECT_EQ(executor.outputs()[1].ctx(), Context::Cpu(2));
  EXPECT_EQ(
      Count(Executor::SimpleBind(heads, {.shapes = {{"data", {2, 3}}}}).DebugStr(), "transfer"), 0);
}

TEST(Groups, AFailureCrossesDevicesAndTheNextPassIsClean) {
  const Symbol scores =
      Dense(Tanh(Dense(Symbol::Variable("data"), "first", 3, In("a")), "tanh"), "last", 4, In("b"));
  Executor executor = Executor::SimpleBind(
      Symbol::Apply("SoftmaxOutput", "softmax", {scores}, In("c")), BatchOf(2), ThreeCpus());
  const auto step = [&](const Values& labels) {
    executor.arg_dict().at("softmax_label").CopyFrom(labels);
    executor.Forward(true);
    executor.Backward();
    executor.grad_dict().at("first_bias").WaitToRead();
    return executor.grad_dict().at("last_bias").ToVector();
  };
  EXPECT_THAT([&] { step({0, 4}); }, FailsWith("SoftmaxOutput 'softmax'", "row 1 is 4"));
  EXPECT_EQ(step({0, 3}), Values({-0.5, 0.5, 0.5, -0.5}));
}

TEST(Groups, MisuseNamesTheNodeAndTheDevices) {
  const Symbol data = Symbol::Variable("data");
  const BindInputs inputs{.shapes = {{"data", {2, 3}}}};
  EXPECT_THAT([&] { Executor::SimpleBind(Tanh(data, "act", In("d")), inputs, ThreeCpus()); },
              FailsWith("Activation 'act'", "group 'd'", "does not map"));

  const Symbol norm = Symbol::Apply("BatchNorm", "norm",
                                    {data, Symbol::Variable("gamma"),
                                     Symbol::Variable("beta", In("b")), Symbol::Variable("mean")},
                                    In("a"));
  const Executor good = Executor::SimpleBind(norm, inputs, ThreeCpus());
  const auto move = [&](ArrayMap BindArrays::*role, const char* name) {
    return [&, role, name] {
      BindArrays arrays{good.arg_dict(), good.aux_dict(), good.grad_dict()};
      (arrays.*role)[name] = NDArray({3}, Context::Cpu(7));
      if (role == &BindArrays::arguments) arrays.gradients.erase(name);
      Executor(norm, arrays, ThreeCpus()).Forward(false);
    };
  };
  EXPECT_THAT(move(&BindArrays::arguments, "beta"), FailsWith("'beta'", "cpu:7", "'b'", "cpu:2"));
  EXPECT_THAT(move(&BindArrays::gradients, "gamma"), FailsWith("'gamma'", "cpu:7", "cpu:1"));
  EXPECT_THAT(move(&BindArrays::aux_states, "mean"),
              FailsWith("BatchNorm 'norm'", "'mean'", "cpu:7", "cannot cross"));
  EXPECT_NO_THROW(move(&BindArrays::arguments, "gamma")());
}

TEST(Groups, TheTagsOfAnOldFilePlaceItsNodes) {
  const std::filesystem::path file = SharedData("symbols/save_000800.json");
  if (!std::filesystem::exists(file)) GTEST_SKIP() << "the shared data is absent";
  const Symbol symbol = Symbol::FromJson(StrCat(std::ifstream(file).rdbuf()));
  const ShapeMap shapes = {{"data", {4, 200}}, {"softmax_label", {4}}};
  BoundSymbol whole(symbol, shapes);
  Executor spread = Executor::SimpleBind(
      symbol, {.shapes = shapes},
      {.group_to_ctx = {{"stage1", Context::Cpu(1)}, {"stage2", Context::Cpu(2)}}});
  EXPECT_EQ(spread.arg_dict().at("fc1_weight").ctx(), Context::Cpu(1));
  for (const auto& [name, state] : spread.aux_dict()) EXPECT_EQ(state.ctx(), Context::Cpu(2));
  for (const auto& [name, array] : whole.executor.arg_dict())
    array.CopyTo(spread.arg_dict().at(name));
  whole.ForwardBackward();
  spread.Forward(true);
  spread.Backward();
  EXPECT_TRUE(
      AllClose(spread.grad_dict().at("fc1_weight").ToVector(), whole.Gradient("fc1_weight")));
}

}  // namespace
}  // namespace shoal::test
