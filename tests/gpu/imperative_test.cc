#include <shoal/graph/arithmetic.h>
#include <shoal/graph/deferred.h>

#include "support/direct_calls.h"
#include "support/gpu.h"
#include "support/random_graph.h"
#include "support/sparse_calls.h"

namespace shoal::test {
namespace {

constexpr Context kGpu = Context::Gpu();

using GpuDirectCalls = NeedsGpus<>;

TEST_F(GpuDirectCalls, AutogradGivesTheExecutorsResults) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const OpRequest request = seed % 2 == 0 ? OpRequest::kWrite : OpRequest::kAdd;
    const RandomGraph graph(seed, 5);
    BoundSymbol oracle(graph.symbol, graph.shapes, {.ctx = kGpu, .optimize = false}, request);
    DirectCalls direct(graph.symbol, oracle, kGpu);
    direct.MarkVariables(request);
    oracle.ForwardBackward();
    direct.ForwardBackward();
    direct.ExpectResultsOf(oracle, 1e-3);
  }
}

TEST_F(GpuDirectCalls, SparseCallsMatchDenseOnes) {
  for (uint32_t seed = 0; seed < 6; ++seed) ExpectSparseCallsMatchDenseOnes(seed, kGpu);
}

TEST_F(GpuDirectCalls, EachRandomCallDrawsWhatTheCpuDoes) {
  const auto draw_twice = [](Context ctx) {
    SeedRandom(3);
    const NDArray ones = ArrayOf(Values(40, 1), {4, 10}, ctx);
    const auto train = autograd::TrainMode();
    const NDArray first = Invoke("Dropout", {ones});
    const NDArray second = Invoke("Dropout", {ones});
    return std::pair(first.ToVector(), second.ToVector());
  };
  const auto drawn = draw_twice(kGpu);
  EXPECT_NE(drawn.first, drawn.second);
  EXPECT_EQ(drawn, draw_twice(Context::Cpu()));
}

TEST_F(GpuDirectCalls, GradientsOfViewsReturnToTheHost) {
  const NDArray x = ArrayOf({1, 2, 3});
  const NDArray gradient = autograd::AttachGradient(x);
  const auto scope = autograd::Record();
  const NDArray y = Invoke("elemwise_add", {x, x}, {}, {.ctx = kGpu});
  y += y;
  const NDArray z = y.Slice(0, 2) + y.Slice(1, 3);
  autograd::Backward({z});
  EXPECT_EQ(z.ctx(), kGpu);
  EXPECT_EQ(z.ToVector(), (Values{12, 20}));
  EXPECT_EQ(gradient.ToVector(), (Values{4, 8, 4}));
}

TEST_F(GpuDirectCalls, DeferredCallsTakeNoMemoryUntilTheyAreRead) {
  const NDArray x = ArrayOf({1, 2}, {}, kGpu);
  Engine::Default().WaitForAll();
  const int64_t before = GetPoolStats(kGpu).used_bytes;
  const deferred::Scope scope;
  const NDArray y = x + x + x;
  EXPECT_EQ(GetPoolStats(kGpu).used_bytes, before);
  EXPECT_EQ(y.ToVector(), (Values{3, 6}));
}

TEST_F(GpuDirectCalls, PinnedArraysUseTheCpusKernels) {
  const NDArray x = ArrayOf({1, 2}, {}, Context::Pinned());
  EXPECT_EQ((x + x).ToVector(), (Values{2, 4}));
}

}  // namespace
}  // namespace shoal::test
