#include <optional>

#include "engine/storage.h"
#include "layers.h"
#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

PoolStats SettledPool() {
  Engine::Default().WaitForAll();
  return GetPoolStats({});
}

void FillWeights(const Executor& executor, uint32_t seed) {
  std::mt19937 random(seed);
  for (const auto& [name, gradient] : executor.grad_dict()) {
    executor.arg_dict().at(name).CopyFrom(SpreadValues(gradient.size(), random));
  }
}

constexpr int kBuckets = 60;
constexpr int64_t kRows = 128;
constexpr int64_t kWidth = 32;

// A recurrent cell unrolled `length` times, over an input that grows with it.
Symbol Unrolled(int length) {
  Symbol state = Symbol::Apply("Pooling", "mean", {Symbol::Variable("data")},
                               {{"global_pool", "true"}, {"pool_type", "avg"}});
  std::vector<Symbol> states;
  for (int step = 0; step < length; ++step) {
    state = Symbol::Apply("FullyConnected", StrCat("cell", step),
                          {state, Symbol::Variable("weight"), Symbol::Variable("bias")},
                          {{"num_hidden", StrCat(kWidth)}});
    states.push_back(state = Tanh(state, StrCat("tanh", step)));
  }
  return Symbol::Apply("Concat", "states", states);
}

class Buckets {
 public:
  void Bind(int length) {
    const BindInputs inputs{.shapes = {{"data", {kRows, kWidth, length}}}, .share_inputs = true};
    const Executor* donor = executors.empty() ? nullptr : &executors.begin()->second;
    executors.emplace(length,
                      Executor::SimpleBind(Unrolled(length), inputs, {.shared_exec = donor}));
  }

  void Step(int length) {
    Executor& executor = executors.at(length);
    executor.Forward(true);
    executor.Backward({executor.outputs()[0]});
    executor.ReleaseOutputs();
    executor.engine().WaitForAll();
  }

  std::map<int, Executor> executors;
};

TEST(SharedExec, SixtyBucketsInAnyOrderTakeTheMemoryOfTheLargest) {
  const int64_t input_bytes = kRows * kWidth * kBuckets * 4;
  std::vector<int> rising(kBuckets);
  std::iota(rising.begin(), rising.end(), 1);
  std::vector<int> shuffled = rising;
  std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(1));
  for (const auto& order : {rising, shuffled, std::vector(rising.rbegin(), rising.rend())}) {
    SCOPED_TRACE(StrCat("from length ", order[0]));
    const PoolStats before = SettledPool();
    Buckets buckets;
    for (const int length : order) {
      buckets.Bind(length);
      buckets.Step(length);
    }
    const PoolStats warm = SettledPool();
    const Executor& largest = buckets.executors.at(kBuckets);
    // The inputs' blocks double from the first bucket's size.
    int64_t inputs_bytes = 0;
    std::set<const std::byte*> blocks;
    for (int64_t room = 0; const int length : order) {
      if (!blocks.insert(buckets.executors.at(length).arg_dict().at("data").bytes()).second)
        continue;
      room = std::max(2 * room, input_bytes / kBuckets * length);
      inputs_bytes += room;
    }
    EXPECT_LT(inputs_bytes, 4 * input_bytes);
    EXPECT_LE(warm.used_bytes - before.used_bytes, 1.1 * (largest.planned_bytes() + inputs_bytes));
    // An output is as large as an input. Only the first and the largest are left in the pool.
    EXPECT_LE(warm.cached_bytes - before.cached_bytes, 2.2 * input_bytes);

    for (const int length : shuffled) {
      buckets.Step(length);
      const Executor& executor = buckets.executors.at(length);
      EXPECT_EQ(executor.arg_dict().at("weight").var(), largest.arg_dict().at("weight").var());
      EXPECT_EQ(executor.grad_dict().at("weight").var(), largest.grad_dict().at("weight").var());
    }
    EXPECT_LE(SettledPool().system_allocations - warm.system_allocations, 1);
  }
}

TEST(SharedExec, BucketsGiveWhatLoneExecutorsGiveAndKeepTheirOutputs) {
  Buckets buckets;
  std::vector<std::pair<NDArray, Values>> kept;
  for (const int length : {3, 9, 1, 5, 12, 3}) {
    if (!buckets.executors.contains(length)) buckets.Bind(length);
    Executor alone =
        Executor::SimpleBind(Unrolled(length), {.shapes = {{"data", {kRows, kWidth, length}}}});
    Executor& shared = buckets.executors.at(length);
    for (Executor* executor : {&alone, &shared}) {
      FillWeights(*executor, kept.size());
      std::mt19937 random(length);
      executor->arg_dict().at("data").CopyFrom(SpreadValues(kRows * kWidth * length, random));
      executor->Forward(true);
      executor->Backward({executor->outputs()[0]});
    }
    kept.emplace_back(shared.outputs()[0], alone.outputs()[0].ToVector());
    shared.ReleaseOutputs();
    EXPECT_EQ(shared.grad_dict().at("weight").ToVector(),
              alone.grad_dict().at("weight").ToVector());
  }
  buckets.executors.clear();
  for (const auto& [output, expected] : kept) EXPECT_EQ(output.ToVector(), expected);
}

TEST(SharedExec, SiblingsShareWeightsThatTheDonorLacks) {
  const Symbol shallow = Dense(Symbol::Variable("data"), "first", 4);
  const BindInputs inputs{.shapes = {{"data", {2, 3}}}};
  const Executor donor =
      Executor::SimpleBind(shallow, {.shapes = inputs.shapes, .request = OpRequest::kNull});
  const Executor a =
      Executor::SimpleBind(Dense(shallow, "last", 2), inputs, {.shared_exec = &donor});
  const Executor b =
      Executor::SimpleBind(Dense(shallow, "last", 2), inputs, {.shared_exec = &donor});
  EXPECT_EQ(a.arg_dict().at("last_weight").var(), b.arg_dict().at("last_weight").var());
  EXPECT_EQ(a.grad_dict().at("first_weight").var(), b.grad_dict().at("first_weight").var());
  EXPECT_NE(a.arg_dict().at("data").var(), b.arg_dict().at("data").var());
}

TEST(SharedExec, AFreedSiblingNoLongerSizesTheArena) {
  Executor small = Executor::SimpleBind(Classifier(), BatchOf(2));
  Executor::SimpleBind(Classifier(), BatchOf(1 << 16), {.shared_exec = &small});
  const int64_t before = SettledPool().used_bytes;
  small.Forward(true);
  EXPECT_LT(SettledPool().used_bytes - before, 2 * small.planned_bytes() + 1024);
}

TEST(SharedExec, SimpleBindAccumulatesOverBuckets) {
  BindInputs two = BatchOf(2);
  BindInputs six = BatchOf(6);
  two.request = six.request = OpRequest::kAdd;
  Executor first = Executor::SimpleBind(Classifier(), two);
  first.Forward(true);
  first.Backward();
  Executor second = Executor::SimpleBind(Classifier(), six, {.shared_exec = &first});
  second.Forward(true);
  second.Backward();
  EXPECT_EQ(first.grad_dict().at("last_bias").ToVector(), Values({-6, 2, 2, 2}));
}

TEST(ReleaseOutputs, BeforeBackwardIsAnErrorThatForwardMends) {
  Executor executor = Executor::SimpleBind(Classifier(), BatchOf(2));
  executor.Forward(true);
  executor.ReleaseOutputs();
  EXPECT_THAT([&] { executor.Backward(); }, FailsWith("ReleaseOutputs", "afterwards"));
  const NDArray early = executor.outputs()[0];
  EXPECT_EQ(early.ToVector(), Values(8, 0));
  executor.Forward(true);
  executor.Backward();
  EXPECT_EQ(early.ToVector(), Values(8, 0.25));
}

TEST(Reshape, GivesWhatAFreshBindGives) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed, 5);
    ShapeMap shapes = graph.shapes;
    shapes["data"][0] = seed % 2 == 0 ? 2 : 5;
    BoundSymbol fresh(graph.symbol, shapes);
    BoundSymbol reshaped(graph.symbol, graph.shapes);
    reshaped.executor =
        reshaped.executor.Reshape(shapes, {.partial_shaping = true, .allow_up_sizing = true});
    reshaped.heads = fresh.heads;
    for (const auto dict : {&Executor::arg_dict, &Executor::aux_dict}) {
      for (const auto& [name, array] : (fresh.executor.*dict)()) {
        array.CopyTo((reshaped.executor.*dict)().at(name));
      }
    }
    fresh.ForwardBackward();
    reshaped.ForwardBackward();
    EXPECT_TRUE(reshaped.Results() == fresh.Results());
  }
}

TEST(Reshape, AlternatingBatchesShareWeightsAndAllocateNothingOnceWarm) {
  Executor executor = Executor::SimpleBind(Classifier(), BatchOf(7));
  const NDArray weight = executor.arg_dict().at("last_weight");
  const auto cycle = [&] {
    for (const int64_t rows : {1, 7, 64}) {
      executor = executor.Reshape(BatchOf(rows).shapes, {.allow_up_sizing = true});
      executor.Forward(true);
      executor.Backward();
      EXPECT_EQ(executor.grad_dict().at("last_bias").ToVector()[1], 0.25 * rows);
      EXPECT_EQ(executor.arg_dict().at("last_weight").bytes(), weight.bytes());
      executor.engine().WaitForAll();
    }
  };
  cycle();
  cycle();
  const PoolStats warm = SettledPool();
  const std::byte* data = executor.arg_dict().at("data").bytes();
  for (int round = 0; round < 20; ++round) cycle();
  EXPECT_EQ(SettledPool().system_allocations, warm.system_allocations);
  EXPECT_EQ(SettledPool().used_bytes, warm.used_bytes);
  EXPECT_EQ(executor.arg_dict().at("data").bytes(), data);
}

TEST(Reshape, KeepsTheShapesOfInputsThatItIsNotToldOf) {
  const Symbol joined =
      Symbol::Apply("Concat", "joined", {Symbol::Variable("a"), Symbol::Variable("b")});
  const Executor executor =
      Executor::SimpleBind(joined, {.shapes = {{"a", {2, 3}}, {"b", {2, 4}}}});
  EXPECT_EQ(executor.Reshape({{"a", {2, 1}}}).outputs()[0].shape(), Shape({2, 5}));
}

TEST(Reshape, MisuseNamesTheArrayAndTheRemedy) {
  Executor executor = Executor::SimpleBind(Classifier(), BatchOf(4));
  EXPECT_THAT(
      [&] {
        executor.Reshape({{"data", {2, 8}}});
      },
      FailsWith("'softmax_label'", "(4,)", "(2,)", "partial_shaping"));
  EXPECT_THAT([&] { executor.Reshape(BatchOf(5).shapes); },
              FailsWith("'data'", "(5, 8)", "allow_up_sizing"));
  EXPECT_THAT([&] { executor.Reshape({{"date", {2, 8}}}); }, FailsWith("did you mean 'data'"));
  EXPECT_THAT(
      [&] {
        executor.Reshape({{"data", {2, 8}}, {"softmax_label", {3}}});
      },
      FailsWith("Reshape", "'softmax'", "(3,)"));
  executor.Forward(false);
  EXPECT_EQ(executor.outputs()[0].ToVector(), Values(16, 0.25));
}

// bench/bind_speed runs 100,000 of these. Here LeakSanitizer sees them.
TEST(Reshape, CyclesOfBindReshapeAndFreeKeepNothing) {
  const int64_t before = SettledPool().used_bytes;
  for (int cycle = 0; cycle < 200; ++cycle) {
    std::optional donor = Executor::SimpleBind(Classifier(), BatchOf(8));
    donor->Forward(true);
    Executor reshaped = donor->Reshape(BatchOf(1 + cycle % 16).shapes, {.allow_up_sizing = true});
    donor.reset();
    reshaped.Forward(true);
    reshaped.Backward();
  }
  EXPECT_EQ(SettledPool().used_bytes, before);
}

}  // namespace
}  // namespace shoal::test
