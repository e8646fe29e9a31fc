#include "gpu/simulator/simulator.h"
#include "support/bound_symbol.h"

namespace shoal::test {
namespace {

BoundSymbol BindDense(bool capture) {
  const Symbol dense =
      Symbol::Apply("FullyConnected", "fc", {Symbol::Variable("x")}, {{"num_hidden", "8"}});
  return {Symbol::Apply("Activation", "tanh", {dense}, {{"act_type", "tanh"}}),
          {{"x", {4, 8}}},
          {.ctx = Context::Gpu(), .capture = capture}};
}

// The caller holds each output through the next step, so the outputs keep moving.
TEST(Capture, ALoopThatReshapesAndReleasesOutputsIsStillReplayed) {
  BoundSymbol captured = BindDense(/*capture=*/true);
  BoundSymbol plain = BindDense(/*capture=*/false);
  std::mt19937 random(1);
  NDArray held;
  Values held_values;
  for (int step = 0; step < 24; ++step) {
    const int64_t rows = step % 3 == 0 ? 2 : 4;
    const Values data = SpreadValues(rows * 8, random);
    const int64_t replays_before = simulator::CountCalls().graph_launches;
    for (BoundSymbol* bound : {&captured, &plain}) {
      bound->executor = bound->executor.Reshape({{"x", {rows, 8}}});
      bound->Set("x", data);
      bound->executor.Forward(true);
      bound->executor.Backward(bound->executor.outputs());
    }
    ASSERT_TRUE(captured.Results() == plain.Results()) << step;
    if (step > 0) {
      EXPECT_EQ(held.ToVector(), held_values) << step;
    }
    if (step >= 18) {
      EXPECT_EQ(simulator::CountCalls().graph_launches - replays_before, 2) << step;
    }
    held = captured.executor.outputs()[0];
    held_values = held.ToVector();
    captured.executor.ReleaseOutputs();
  }
}

}  // namespace
}  // namespace shoal::test
