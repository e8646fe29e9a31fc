#pragma once

#include <shoal/ops/operator.h>

namespace shoal {

// Enqueues the write. `state` travels with the launch, so it need not outlive the call.
void WriteStepStateGpu(const RunContext& run, const StepState& state, StepState* target);

}  // namespace shoal
