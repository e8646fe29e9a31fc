#include "ops/cuda/launch.cuh"
#include "ops/step_state.h"

namespace shoal {
namespace {

struct Write {
  StepState state;
  StepState* target;

  __device__ void operator()(int64_t /*i*/) const { *target = state; }
};

}  // namespace

void WriteStepStateGpu(const RunContext& run, const StepState& state, StepState* target) {
  gpu::ForEach(run, 1, Write{state, target});
}

}  // namespace shoal
