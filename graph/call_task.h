#pragma once

#include <memory>
#include <vector>

#include "graph/call.h"

namespace shoal {

struct KernelOperand {
  NDArray array;                         // Null if the kernel does not use it.
  OpRequest request = OpRequest::kNull;  // For results.
};

// One for each operand of the operator. The gradients are empty in Forward.
struct KernelOperands {
  std::vector<KernelOperand> inputs;
  std::vector<KernelOperand> outputs;
  std::vector<KernelOperand> aux_states;
  std::vector<KernelOperand> output_grads;
  std::vector<KernelOperand> input_grads;
};

enum class KernelPass { kForward, kBackward };

// Gives the engine one pass of a call, with its workspace and random state.
void PushKernel(const Call& call, std::shared_ptr<CallKernel> kernel, KernelPass pass,
                KernelOperands operands);

}  // namespace shoal
