#include <gmock/gmock.h>

#include "gpu/simulator/cudnn.h"
#include "gpu/simulator/simulator.h"
#include "ops/cuda/plan_file.h"
#include "support/bound_symbol.h"
#include "support/jobs.h"
#include "support/random_graph.h"

namespace shoal::test {
namespace {

using simulator::CudnnEngine;
using simulator::TakeCudnnRuns;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

// Each test gives its own number of filters, because plans last as long as the process.
BoundSymbol BindConvolution(int filters, bool deterministic = false) {
  return {Symbol::Apply("Convolution", "conv", {Symbol::Variable("x")},
                        {{"kernel", "(2,5)"}, {"num_filter", StrCat(filters)}}),
          {{"x", {1, 2, 5, 5}}},
          {.ctx = Context::Gpu(), .deterministic = deterministic}};
}

TEST(ConvolutionPlans, TheFastestThatIsExactAndFitsIsTimedOnce) {
  TakeCudnnRuns();
  BoundSymbol bound = BindConvolution(3);
  EXPECT_THAT(TakeCudnnRuns(), ElementsAre(testing::Key(CudnnEngine::kUnordered),
                                           testing::Key(CudnnEngine::kOrdered),
                                           testing::Key(CudnnEngine::kFastest)));
  BindConvolution(3);
  bound.ForwardBackward();
  bound.Results();
  EXPECT_THAT(TakeCudnnRuns(), ElementsAre(Pair(CudnnEngine::kFastest, 3)));
}

TEST(ConvolutionPlans, ADeterministicOneIsNotTimed) {
  TakeCudnnRuns();
  BoundSymbol bound = BindConvolution(4, /*deterministic=*/true);
  EXPECT_THAT(TakeCudnnRuns(), ElementsAre(Pair(CudnnEngine::kOrdered, 3)));
  bound.Forward();
  EXPECT_THAT(TakeCudnnRuns(), ElementsAre(Pair(CudnnEngine::kOrdered, 1)));
}

TEST(DISABLED_PlanUser, CountsTimings) {
  BoundSymbol bound = BindConvolution(5);
  std::cout << "timed " << TakeCudnnRuns().size() << " plans\n";
  bound.Forward();
  EXPECT_THAT(TakeCudnnRuns(), ElementsAre(Pair(CudnnEngine::kFastest, 1)));
}

TEST(ConvolutionPlans, TheNextProcessReadsThemFromDiskIfItCan) {
  const ScratchFolder folder;
  const auto run = [](const std::string& file) {
    return Succeed(Words{"env", "SHOAL_PLAN_CACHE=" + file} + ThisTest("PlanUser.CountsTimings"));
  };
  EXPECT_EQ(Count(run(folder / "new/plans"), "timed 3 plans"), 1);
  EXPECT_EQ(Count(run(folder / "new/plans"), "timed 0 plans"), 1);
  const std::string text = folder.Read("new/plans");
  EXPECT_EQ(Count(run(folder.Write("cut", text.substr(0, text.size() - 2))), "timed 3 plans"), 1);
  EXPECT_EQ(Count(run(folder / "cut"), "timed 0 plans"), 1);
  EXPECT_EQ(Count(run(folder / "cut/not a folder"), "set SHOAL_PLAN_CACHE"), 1);
}

TEST(PlanFile, PassesOverLinesOfOtherVersionsAndKeepsTheLast) {
  const ScratchFolder folder;
  const gpu::PlanFile file(folder.Write("plans", "1\ta\tx\n2\tb\ty\n\n1\n1\tc\n1\ta\tz\n"));
  EXPECT_EQ(file.Find("a"), "z");
  EXPECT_THAT(file.Find("b") + file.Find("c"), IsEmpty());
}

TEST(Capture, LaterPassesAreOneLaunchEach) {
  const RandomGraph graph(1);
  BoundSymbol bound(graph.symbol, graph.shapes, {.ctx = Context::Gpu()});
  for (int pass = 0; pass < 2; ++pass) bound.ForwardBackward();
  bound.Results();
  const simulator::Calls before = simulator::CountCalls();
  bound.executor.Forward(true);
  bound.executor.Backward(bound.heads);
  bound.executor.engine().WaitForAll();
  const simulator::Calls after = simulator::CountCalls();
  EXPECT_EQ(after.graph_launches - before.graph_launches, 2);
  // The two head gradients' copies, and the position of the random numbers.
  EXPECT_LE(after.launches - before.launches, 3);
}

}  // namespace
}  // namespace shoal::test
