#include "engine/gpu.h"
#include "ops/families.h"
#include "ops/optimizer_kernels.h"
#include "ops/step_state.h"
#include "ops/sum.h"

namespace shoal {

#define SHOAL_REGISTER_NOTHING(Family) \
  void Register##Family##Gpu(Registry& /*registry*/) {}
SHOAL_OPERATOR_FAMILIES(SHOAL_REGISTER_NOTHING)
#undef SHOAL_REGISTER_NOTHING

// Without CUDA, RequireDevice always throws.

void ApplyRuleGpu(const RunContext& run, const UpdateRule& /*rule*/,
                  std::span<const WeightUpdate> /*updates*/, std::span<const Rates> /*rates*/,
                  const Norms& /*norms*/) {
  gpu::RequireDevice(run.ctx.id);
}

void MeasureGpu(const RunContext& run, const Measure& /*measure*/,
                std::span<const WeightUpdate> /*updates*/, std::span<const Rates> /*rates*/,
                Squares* /*scratch*/, double* /*total*/) {
  gpu::RequireDevice(run.ctx.id);
}

void SumInOrderGpu(const RunContext& run, DType /*dtype*/, int64_t /*size*/,
                   std::span<const void* const> /*terms*/, void* /*total*/) {
  gpu::RequireDevice(run.ctx.id);
}

void WriteStepStateGpu(const RunContext& run, const StepState& /*state*/, StepState* /*target*/) {
  gpu::RequireDevice(run.ctx.id);
}

}  // namespace shoal
