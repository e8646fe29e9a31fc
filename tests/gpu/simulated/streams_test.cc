#include <gtest/gtest.h>

#include <future>

#include <shoal/engine/ndarray.h>

#include "gpu/simulator/simulator.h"

namespace shoal {
namespace {

TEST(SimulatedStreams, TasksOnGpusNeverWaitOnTheHost) {
  const auto engine = Engine::Create();
  const NDArray first({9}, Context::Gpu(0), DType::kFloat32, *engine);
  const NDArray second({9}, Context::Gpu(1), DType::kFloat32, *engine);
  const simulator::Calls before = simulator::CountCalls();
  for (int i = 0; i < 50; ++i) {
    first.SetZero();
    first.CopyTo(second);
  }
  std::promise<simulator::Calls> enqueued;
  engine->Push({.ctx = second.ctx(), .reads = {second.var()}},
               [&](const RunContext&) { enqueued.set_value(simulator::CountCalls()); });
  const simulator::Calls after = enqueued.get_future().get();
  EXPECT_EQ(after.launches, before.launches + 100);
  EXPECT_EQ(after.synchronizations, before.synchronizations);
  engine->WaitForAll();
}

TEST(SimulatedStreams, AnUploadPassesARunningKernel) {
  const auto engine = Engine::Create();
  const Var busy;
  std::atomic<bool> uploaded = false;
  engine->Push({.ctx = Context::Gpu(), .writes = {busy}}, [&](const RunContext& run) {
    simulator::EnqueuePolled(static_cast<cudaStream_t>(run.stream),
                             [&] { return uploaded.load(); });
  });
  const NDArray array({2}, Context::Gpu(), DType::kFloat32, *engine);
  array.CopyFrom<float>({1, 2});
  EXPECT_EQ(array.ToVector(), std::vector<float>({1, 2}));
  uploaded = true;
  engine->WaitToRead(busy);
}

TEST(SimulatedStreamsDeathTest, TheHostCannotTouchGpuMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(*NDArray({1}, Context::Gpu()).data<volatile float>() = 1, "");
}

}  // namespace
}  // namespace shoal
