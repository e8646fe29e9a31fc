#include <future>
#include <optional>

#include "engine/storage.h"
#include "layers.h"
#include "support/expect.h"
#include "support/gradient_check.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;

TEST(Executor, FusionAndLayoutsChangeNoResult) {
  std::string plans;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol plain(graph.symbol, graph.shapes, {.optimize = false});
    BoundSymbol optimized(graph.symbol, graph.shapes, {.bucket_bytes = 1000});
    plain.ForwardBackward();
    optimized.ForwardBackward();
    ExpectSameResults(optimized, plain, 3e-4);
    plans += optimized.executor.DebugStr();
  }
  EXPECT_THAT(plans, testing::AllOf(HasSubstr("channels-last"), HasSubstr("in place")));
}

TEST(Executor, FusingAnEmbeddingIntoAnRnnChangesNoResult) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    std::mt19937 random(seed);
    const int64_t time = 2 + random() % 40;
    const int64_t batch = 4 + random() % 12;
    const int64_t vocabulary = 1 + random() % 4 + (seed % 6 == 5 ? time * batch : 0);
    const Symbol embedded = Symbol::Apply(
        "Embedding", "embed", {Symbol::Variable("data")},
        {{"input_dim", StrCat(vocabulary)}, {"output_dim", StrCat(1 + random() % 9)}});
    const Symbol symbol =
        Symbol::Apply("RNN", "rnn", {embedded, Symbol::Variable("parameters")},
                      {{"mode", std::array{"rnn_relu", "rnn_tanh", "lstm", "gru"}[seed % 4]},
                       {"state_size", StrCat(1 + random() % 40)},
                       {"num_layers", StrCat(1 + random() % 2)},
                       {"bidirectional", StrCat(random() % 2)},
                       {"state_outputs", StrCat(random() % 2)},
                       {"p", "0.25"}});
    const OpRequest request = seed % 3 == 0 ? OpRequest::kAdd : OpRequest::kWrite;
    BoundSymbol plain(symbol, {{"data", {time, batch}}}, {.optimize = false}, request);
    BoundSymbol fused(symbol, {{"data", {time, batch}}}, {.recompute = seed % 5 == 0}, request);
    Values tokens(time * batch);
    // Some are out of range on either side.
    for (float& token : tokens) token = static_cast<float>(random() % (vocabulary + 2)) - 1;
    Values parameters = plain.Argument("parameters");
    for (float& parameter : parameters) parameter /= 5;
    for (BoundSymbol* bound : {&plain, &fused}) {
      bound->Set("data", tokens);
      bound->Set("parameters", parameters);
      bound->ForwardBackward();
    }
    ExpectSameResults(fused, plain, 1e-4);
    const bool is_fused = fused.executor.DebugStr().find("embed_output") == std::string::npos;
    EXPECT_EQ(is_fused, seed % 6 != 5) << fused.executor.DebugStr();
  }
}

// An output has memory of its own, so showing every value turns off all reuse of the values'.
TEST(Executor, ReusingMemoryChangesNoResult) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol planned(graph.symbol, graph.shapes, {.optimize = false});
    BoundSymbol spacious(Symbol::Group({graph.symbol, graph.symbol.GetInternals()}), graph.shapes,
                         {.optimize = false});
    for (size_t i = planned.heads.size(); i < spacious.heads.size(); ++i)
      spacious.heads[i].SetZero();
    planned.ForwardBackward();
    spacious.ForwardBackward();
    EXPECT_EQ(planned.executor.outputs()[0].ToVector(), spacious.executor.outputs()[0].ToVector());
    ExpectSameResults(spacious, planned, 1e-4);
  }
}

TEST(Executor, SumsTheGradientsOfSharedValuesAndWeights) {
  const Symbol data = Symbol::Variable("data");
  const auto tied = [](const Symbol& x, const char* name) {
    return Symbol::Apply("FullyConnected", name, {x, Symbol::Variable("tied_weight")},
                         {{"num_hidden", "4"}});
  };
  const Symbol middle = Tanh(tied(data, "first"), "tanh");
  const Symbol twice = Symbol::Apply("elemwise_add", "twice", {middle, middle});
  const Symbol joined =
      Symbol::Apply("Concat", "joined", {tied(twice, "second"), data, middle, data});
  BoundSymbol bound(Symbol::Group({joined, middle, middle, data}), {{"data", {3, 4}}});
  CheckGradients(bound);
}

TEST(Executor, AChainOfActivationsNeedsOneBuffer) {
  Symbol chain = Symbol::Variable("data");
  for (int i = 0; i < 20; ++i) chain = Tanh(chain, StrCat("tanh", i));
  const BindInputs inputs{.shapes = {{"data", {1024}}}, .request = OpRequest::kNull};
  EXPECT_EQ(Executor::SimpleBind(chain, inputs).planned_bytes(), 4096);
}

TEST(Executor, ResultsDoNotDependOnTheEngine) {
  const auto run = [](bool serial) {
    const auto engine = Engine::Create({.serial = serial});
    BindInputs inputs = BatchOf(6);
    inputs.engine = engine.get();
    Executor executor = Executor::SimpleBind(Classifier(), inputs, {.bucket_bytes = 1});
    std::mt19937 random(1);
    for (const auto& [name, array] : executor.arg_dict()) {
      if (name != "softmax_label") array.CopyFrom(SpreadValues(array.size(), random));
    }
    for (int step = 0; step < 20; ++step) {
      executor.Forward(true);
      executor.Backward();
      executor.grad_dict().at("first_weight").CopyTo(executor.arg_dict().at("first_weight"));
    }
    return executor.aux_dict().at("norm_moving_var").ToVector();
  };
  EXPECT_EQ(run(false), run(true));
}

// Holds an array, as a slow push or pull would, until the result is called.
Completion Hold(const NDArray& array) {
  std::promise<Completion> held;
  array.WaitToWrite();
  array.engine().PushAsync(
      {.reads = {array.var()}, .writes = {array.var()}, .lane = Lane::kInline},
      [&](const RunContext&, const Completion& done) { held.set_value(done); });
  return held.get_future().get();
}

TEST(Executor, LateGradientsAreReadyBeforeBackwardEnds) {
  Executor executor = Executor::SimpleBind(Classifier(), BatchOf(6), {.bucket_bytes = 300});
  const Completion release = Hold(executor.grad_dict().at("first_weight"));
  executor.Forward(true);
  executor.Backward();
  EXPECT_THAT(executor.grad_dict().at("last_bias").ToVector(),
              testing::ElementsAre(-4.5, 1.5, 1.5, 1.5));
  release();
}

TEST(Executor, ForwardStartsBeforeLateWeightsArrive) {
  const Symbol early = Dense(Symbol::Variable("data"), "first", 16);
  Executor executor = Executor::SimpleBind(Symbol::Group({early, Dense(early, "last", 4)}),
                                           {.shapes = {{"data", {1, 8}}}}, {.bucket_bytes = 300});
  const Completion release = Hold(executor.arg_dict().at("last_weight"));
  executor.Forward(true);
  EXPECT_EQ(executor.outputs()[0].ToVector(), Values(16, 0));
  release();
}

TEST(Executor, SharedExecSharesWeightsAndTheArenaButNotOutputs) {
  std::optional donor = Executor::SimpleBind(Classifier(), BatchOf(512));
  donor->arg_dict().at("last_bias").CopyFrom<float>({0, 0, 0, 100});
  donor->Forward(true);
  const NDArray donor_output = donor->outputs()[0];
  Executor small = Executor::SimpleBind(Classifier(), BatchOf(2), {.shared_exec = &*donor});
  EXPECT_EQ(small.grad_dict().at("last_weight").var(), donor->grad_dict().at("last_weight").var());
  EXPECT_EQ(small.aux_dict().at("norm_moving_var").var(),
            donor->aux_dict().at("norm_moving_var").var());

  small.outputs();
  Engine::Default().WaitForAll();
  const int64_t used_bytes = GetPoolStats({}).used_bytes;
  small.arg_dict().at("last_bias").SetZero();
  small.Forward(true);
  EXPECT_EQ(small.outputs()[0].ToVector(), Values(8, 0.25));
  EXPECT_EQ(GetPoolStats({}).used_bytes, used_bytes);
  EXPECT_EQ(donor_output.ToVector()[3], 1);
  EXPECT_THAT([&] { donor->Backward(); }, FailsWith("shares this one's arena"));

  donor.reset();
  small.Backward();
  EXPECT_THAT(small.grad_dict().at("last_bias").ToVector(),
              testing::ElementsAre(-1.5, 0.5, 0.5, 0.5));
}

TEST(Executor, StaysUsableAfterAFailedPass) {
  Executor executor = Executor::SimpleBind(Classifier(), BatchOf(2));
  const auto step = [&](const Values& labels) {
    executor.arg_dict().at("softmax_label").CopyFrom(labels);
    executor.Forward(true);
    executor.Backward();
    return executor.grad_dict().at("last_bias").ToVector();
  };
  EXPECT_THAT([&] { step({0, 4}); }, FailsWith("SoftmaxOutput 'softmax'", "row 1 is 4"));
  EXPECT_EQ(step({0, 3}), Values({-0.5, 0.5, 0.5, -0.5}));
}

TEST(Executor, MisuseNamesTheRule) {
  const Symbol dense = Dense(Symbol::Variable("data"), "fc", 2);
  Executor executor = Executor::SimpleBind(dense, {.shapes = {{"data", {3, 5}}}});
  EXPECT_THAT([&] { executor.Backward(); }, FailsWith("call Forward first"));
  executor.Forward(true);
  EXPECT_THAT([&] { executor.Backward(); }, FailsWith("'fc_output'", "head gradient"));
  EXPECT_THAT([&] { executor.Backward({NDArray({2, 3})}); }, FailsWith("(2, 3)", "(3, 2)"));

  const auto bind = [&](const std::function<void(BindArrays&)>& spoil) {
    return [&, spoil] {
      BindArrays arrays{.arguments = executor.arg_dict()};
      spoil(arrays);
      Executor(dense, arrays).Forward(false);
    };
  };
  EXPECT_THAT(bind([](BindArrays& a) { a.arguments.erase("fc_bias"); }),
              FailsWith("no array", "fc_bias"));
  EXPECT_THAT(bind([](BindArrays& a) { a.gradients["fc_bais"] = NDArray({2}); }),
              FailsWith("did you mean 'fc_bias'"));
  EXPECT_THAT(bind([](BindArrays& a) { a.gradients["fc_bias"] = NDArray({3}); }),
              FailsWith("fc_bias", "(3,)"));
  EXPECT_THAT(bind([](BindArrays& a) { a.arguments["fc_bias"] = NDArray({2}, Context::Cpu(1)); }),
              FailsWith("cpu:1"));
  EXPECT_THAT(bind([](BindArrays& a) {
                a.arguments["data"] = NDArray({3, 4});
              }),
              FailsWith("'fc'", "4 features"));
  EXPECT_THAT(bind([](BindArrays& a) { a.requests["fc_bias"] = OpRequest::kAdd; }),
              FailsWith("'fc_bias'", "no array"));

  const auto other = Engine::Create({.serial = true});
  EXPECT_THAT(
      [&] {
        executor.Backward({NDArray({3, 2}, {}, DType::kFloat32, *other)});
      },
      FailsWith("'fc_output'", "another engine"));
  const NDArray head({3, 2});
  head.CopyFrom(Values(6, 1));
  EXPECT_THAT([&] { executor.Backward({head, head}); }, FailsWith("2 head gradients", "1 outputs"));
  executor.Backward({head});
  EXPECT_EQ(executor.grad_dict().at("fc_bias").ToVector(), Values(2, 3));
}

TEST(Executor, EachReshapedExecutorDrawsANewMask) {
  const Symbol symbol = Symbol::Apply("Dropout", "drop", {Symbol::Variable("x")});
  const BoundSymbol base(symbol, {{"x", {100}}});
  const auto draw = [&] {
    Executor reshaped = base.executor.Reshape({{"x", {64}}});
    reshaped.Forward(true);
    return reshaped.outputs()[0].ToVector();
  };
  EXPECT_NE(draw(), draw());
}

TEST(Executor, TwoArgumentsMayShareAGradientOnlyByAdding) {
  const Symbol product =
      Symbol::Apply("elemwise_mul", "product", {Symbol::Variable("a"), Symbol::Variable("b")});
  const NDArray three({1});
  const NDArray gradient({1});
  three.CopyFrom<float>({3});
  gradient.SetZero();
  BindArrays arrays{{{"a", three}, {"b", three}}, {}, {{"a", gradient}, {"b", gradient}}};
  EXPECT_THAT([&] { Executor(product, arrays); }, FailsWith("'a' and 'b'", "kAdd"));
  arrays.requests = {{"a", OpRequest::kAdd}, {"b", OpRequest::kAdd}};
  Executor executor(product, arrays);
  executor.Forward(true);
  executor.Backward({three});
  EXPECT_EQ(gradient.ToVector(), Values{18});
}

}  // namespace
}  // namespace shoal::test
