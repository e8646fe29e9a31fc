#include "support/groups.h"

#include "support/gpu.h"

namespace shoal::test {
namespace {

using GpuGroups = NeedsGpus<2>;
using GpuRecompute = NeedsGpus<>;

TEST_F(GpuGroups, RandomLabelsOnTwoGpusAndTheCpuGiveOneDevicesResults) {
  const BindOptions options{
      .group_to_ctx = {{"a", Context::Gpu(0)}, {"b", Context::Gpu(1)}, {"c", Context::Cpu()}}};
  for (uint32_t seed = 0; seed < 9; ++seed) ExpectOneDevicesResults(seed, 6, options, 4e-3);
}

TEST_F(GpuRecompute, GivesTheSameBitsWhenReplayed) {
  const std::vector<DType> types = {DType::kFloat32, DType::kBfloat16, DType::kFloat16};
  bool repeats = false;
  for (uint32_t seed = 0; seed < 3; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const RandomGraph graph(seed);
    BindOptions options{.ctx = Context::Gpu(), .compute_type = types[seed], .deterministic = true};
    BoundSymbol kept(graph.symbol, graph.shapes, options);
    options.recompute = true;
    BoundSymbol repeated(graph.symbol, graph.shapes, options);
    for (int pass = 0; pass < 3; ++pass) {
      kept.ForwardBackward();
      repeated.ForwardBackward();
    }
    EXPECT_TRUE(repeated.Results() == kept.Results());
    repeats |= repeated.executor.DebugStr().find("repetition") != std::string::npos;
  }
  EXPECT_TRUE(repeats);
}

}  // namespace
}  // namespace shoal::test
