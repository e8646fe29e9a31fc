#include <gtest/gtest.h>

#include "gpu/simulator/cudnn.h"
#include "support/bound_symbol.h"
#include "support/operator_case.h"

namespace shoal::test {
namespace {

int64_t CountCudnnPasses(int64_t head_size, DType dtype, bool deterministic = false) {
  const OperatorCase c{"CausalAttention", {{"num_heads", "2"}}, {{2, 5, 3 * 2 * head_size}}};
  BoundSymbol bound(c.MakeSymbol(), c.Shapes(),
                    {.ctx = Context::Gpu(), .compute_type = dtype, .deterministic = deterministic});
  simulator::TakeCudnnRuns();
  bound.ForwardBackward();
  bound.Results();
  return simulator::TakeCudnnRuns()[simulator::CudnnEngine::kFastest];
}

TEST(AttentionPlans, CudnnTakesSixteenBitsAndHeadsOfAMultipleOfEight) {
  EXPECT_EQ(CountCudnnPasses(8, DType::kBfloat16), 2);
  EXPECT_EQ(CountCudnnPasses(16, DType::kFloat16), 2);
  EXPECT_EQ(CountCudnnPasses(8, DType::kBfloat16, /*deterministic=*/true), 1);
  EXPECT_EQ(CountCudnnPasses(12, DType::kBfloat16), 0);
  EXPECT_EQ(CountCudnnPasses(8, DType::kFloat32), 0);
}

}  // namespace
}  // namespace shoal::test
