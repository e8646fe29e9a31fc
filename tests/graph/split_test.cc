#include "support/split.h"

#include "layers.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;

std::vector<Place> ThreePlaces() { return {{0, Context::Cpu(1)}, {0, Context::Cpu(2)}, {}}; }

TEST(Split, RandomLabelsGiveOneExecutorsResults) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    ExpectOneProcessesResults(seed, ThreePlaces(), nullptr, {.optimize = false}, 1e-5);
  }
}

TEST(Split, APipelineAddsUpItsMicroBatches) {
  for (const int count : {1, 2, 9}) ExpectPipelineToAccumulate(ThreePlaces(), nullptr, count);
}

TEST(Split, AShapeThatOnlyAnotherGroupDecidesIsKnown) {
  const Symbol zeros =
      Symbol::Apply("_zeros", "zeros", {}, {{"shape", "(0,3)"}, {"ctx_group", "a"}});
  const Symbol sum =
      Symbol::Apply("elemwise_add", "sum", {Symbol::Variable("data"), zeros}, {{"ctx_group", "b"}});
  SplitExecutor split(sum, {.shapes = {{"data", {1, 3}}}}, {{{"a", ThreePlaces()[0]}, {"b", {}}}});
  const NDArray data({2, 3});
  data.CopyFrom(Values{1, 2, 3, 4, 5, 6});
  EXPECT_EQ(split.Forward({{{"data", data}}}, false)[0].ToVector(), data.ToVector());
}

TEST(Split, AnUntaggedSymbolIsCutWhereOneValuePasses) {
  const Symbol stem = Tanh(Dense(Symbol::Variable("data"), "stem", 4), "tanh");
  const Symbol branch = Dense(Dense(stem, "wide", 8), "narrow", 4);
  const Symbol head = Dense(Symbol::Apply("elemwise_add", "sum", {stem, branch}), "head", 2);
  EXPECT_THAT(ListGroups(head), ElementsAre("stem", "wide", "head"));
  EXPECT_THAT(ListGroups(Tanh(Symbol::Variable("data"), "tanh")), ElementsAre("all"));
  EXPECT_THAT(ListGroups(CycleWithSharedWeight()), ElementsAre("a", "b", "c"));
}

TEST(Split, PlacesAreReadAsPeopleTypeThem) {
  for (const char* text : {"2/gpu:1", " 2 / GPU : 1 ", "2/gpu(1)"}) {
    EXPECT_EQ(Place::Parse(text), (Place{2, Context::Gpu(1)})) << text;
  }
  EXPECT_EQ(StrCat(Place::Parse("cpu"), " ", Place::Parse("gpu")), "0/cpu 0/gpu:0");
  for (const char* text : {"", "tpu", "/cpu", "-1/cpu", "gpu:", "gpu:1)", "1/2/cpu"}) {
    EXPECT_THAT([&] { Place::Parse(text); }, FailsWith("is not a place")) << text;
  }
}

TEST(Split, MisuseIsNamedAndTheExecutorStaysUsable) {
  const Symbol net = Dense(Dense(Symbol::Variable("data"), "first", 3), "last", 2);
  const BindInputs inputs{.shapes = {{"data", {2, 3}}}};
  const auto bind = [&](std::map<std::string, Place> places) {
    return SplitExecutor(net, inputs, {std::move(places)});
  };
  EXPECT_THAT([&] { bind({{"frist", {}}}); }, FailsWith("no group 'frist'", "'first'"));
  EXPECT_THAT([&] { bind({{"first", {}}}); }, FailsWith("does not map the group 'last'"));
  EXPECT_THAT([&] { bind({{"first", {}}, {"last", {1}}}); }, FailsWith("worker 1", "0 to 0"));

  SplitExecutor split = bind({{"first", {}}, {"last", ThreePlaces()[0]}});
  const MicroBatch batch{{{"data", NDArray({2, 3})}}};
  batch.inputs.at("data").SetZero();
  EXPECT_THAT([&] { split.Backward(); }, FailsWith("call Forward first"));
  EXPECT_THAT([&] { split.Forward({}, true); }, FailsWith("the input 'data'"));
  EXPECT_THAT(
      [&] {
        split.Forward({{{"data", NDArray({2, 4})}}}, true);
      },
      FailsWith("'first_weight'"));
  EXPECT_THAT([&] { split.Pipeline({batch}, true); }, FailsWith("'last_output' is no loss"));
  split.Forward(batch, true);
  EXPECT_THAT([&] { split.Backward(); }, FailsWith("'last_output'", "head gradient"));
  const NDArray head({2, 2});
  head.CopyFrom(Values{1, 2, 3, 4});
  split.Backward({head});
  EXPECT_EQ(split.grad_dict().at("last_bias").ToVector(), Values({4, 6}));
}

}  // namespace
}  // namespace shoal::test
