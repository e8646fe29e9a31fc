#pragma once

#include <shoal/ops/operator.h>

#include "ops/cuda/channel_layout.h"

// What convolutions and dense layers do with each channel, around the libraries' products.

namespace shoal::gpu {

// `bias` is float32.
void AddBias(const RunContext& run, const ChannelLayout& layout, const Tensor& bias,
             const Tensor& output);

// The gradient of a ReLU that follows the bias.
struct ReluGate {
  const void* output = nullptr;
  void* passed = nullptr;  // Gets the output's gradient where the output is above 0, and else 0.
};

// Sums each channel of `output_grad`, after `gate` if it is set, into `bias_grad` if it is wanted.
// That is float32, or of the same type. `workspace` has layout.SumWorkspaceBytes().
void BackwardBias(const RunContext& run, const ChannelLayout& layout, const Tensor& output_grad,
                  ReluGate gate, const Tensor& bias_grad, void* workspace);

}  // namespace shoal::gpu
