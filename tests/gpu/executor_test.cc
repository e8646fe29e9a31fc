#include "graph/node.h"
#include "ops/loss_scale.h"
#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/gpu.h"
#include "support/random_graph.h"

namespace shoal {
namespace {

using test::BoundSymbol;
using test::RandomGraph;
using test::Values;
using GpuExecutor = test::NeedsGpus<>;

constexpr Context kGpu = Context::Gpu();

TEST_F(GpuExecutor, RandomNetworksAgreeWithTheCpu) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BoundSymbol cpu(graph.symbol, graph.shapes);
    BoundSymbol gpu(graph.symbol, graph.shapes, {.ctx = kGpu, .bucket_bytes = 2000});
    cpu.ForwardBackward();
    gpu.ForwardBackward();
    test::ExpectSameResults(gpu, cpu, 2e-3);
  }
}

TEST_F(GpuExecutor, CapturedAndUncapturedRunsGiveTheSameBits) {
  const std::vector<DType> types = {DType::kFloat32, DType::kBfloat16, DType::kFloat16};
  for (uint32_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed, 5);
    const Symbol image = SymbolFrom({EntriesOf(graph.symbol).back()});
    const Symbol symbol = Symbol::Group({graph.symbol, Symbol::Apply("Dropout", "drop", {image})});
    BindOptions options{
        .ctx = kGpu, .bucket_bytes = 2000, .compute_type = types[seed % 3], .deterministic = true};
    BoundSymbol captured(symbol, graph.shapes, options);
    options.capture = false;
    BoundSymbol plain(symbol, graph.shapes, options);
    std::mt19937 random(seed);
    for (const bool is_train : {true, true, false, true, false, false, true}) {
      const Values data = test::SpreadValues(graph.shapes.at("data").size(), random);
      for (BoundSymbol* bound : {&captured, &plain}) {
        bound->Set("data", data);
        bound->executor.Forward(is_train);
        if (is_train) bound->executor.Backward(bound->heads);
      }
      ASSERT_TRUE(captured.Results() == plain.Results());
    }
  }
}

TEST_F(GpuExecutor, ACapturedPassSurvivesTheArenaMoving) {
  const RandomGraph graph(3, 4);
  BoundSymbol small(graph.symbol, graph.shapes, {.ctx = kGpu, .deterministic = true});
  small.Forward();
  const Values expected = small.Forward();
  ShapeMap shapes = graph.shapes;
  shapes["data"][0] = 9;
  BoundSymbol(graph.symbol, shapes, {.ctx = kGpu, .shared_exec = &small.executor}).Forward();
  for (int pass = 0; pass < 3; ++pass) EXPECT_EQ(small.Forward(), expected);
}

// y = x * w in float16, so the gradient of w is x times the head gradient.
class Float16Product : public GpuExecutor {
 protected:
  float WeightGradient(float head) {
    if (!bound_) {
      const Symbol symbol = Symbol::Apply("FullyConnected", "fc", {Symbol::Variable("x")},
                                          {{"num_hidden", "1"}, {"no_bias", "true"}});
      bound_.emplace(symbol, ShapeMap{{"x", {1, 1}}},
                     BindOptions{.ctx = kGpu, .compute_type = DType::kFloat16});
      bound_->Set("x", {1});
    }
    bound_->heads[0].CopyFrom<float>({head});
    bound_->ForwardBackward();
    return bound_->Gradient("fc_weight")[0];
  }

 private:
  std::optional<BoundSymbol> bound_;
};

TEST_F(Float16Product, TheLossScaleHalvesUntilNothingOverflows) {
  // 2^20 fits once the scale has fallen from 2^7 to 2^-5.
  for (int step = 0; step < 12; ++step) ASSERT_EQ(WeightGradient(0x1p20F), 0) << step;
  EXPECT_EQ(WeightGradient(0x1p20F), 0x1p20F);
}

TEST_F(Float16Product, TheLossScaleSavesSmallGradientsAndRisesAfterCleanSteps) {
  EXPECT_EQ(WeightGradient(0x1p-31F), 0x1p-31F);
  for (int step = 1; step < LossScale::kStepsBeforeRaising; ++step) {
    ASSERT_EQ(WeightGradient(0x1p-32F), 0) << step;
  }
  EXPECT_EQ(WeightGradient(0x1p-32F), 0x1p-32F);
}

TEST_F(GpuExecutor, OutOfMemoryNamesTheOperatorAndTheSizes) {
  const Symbol x = Symbol::Variable("x");
  const Symbol wide = Symbol::Apply("Concat", "wide", std::vector<Symbol>(1 << 16, x));
  const Symbol narrow = Symbol::Apply("Pooling", "narrow", {wide}, {{"global_pool", "true"}});
  Executor executor = Executor::SimpleBind(
      narrow, {.shapes = {{"x", {1, 1, 1 << 24}}}, .request = OpRequest::kNull}, {.ctx = kGpu});
  EXPECT_THAT([&] { executor.Forward(false); },
              test::FailsWith("out of memory on gpu:0", "asked for 4.0 TiB", "in use", "peak at"));
}

}  // namespace
}  // namespace shoal
