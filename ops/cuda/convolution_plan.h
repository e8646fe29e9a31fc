#pragma once

#include <mutex>

#include "ops/cuda/cudnn_graph.h"

namespace shoal::gpu {

// The fastest of cuDNN's plans for a problem on one GPU. Thread-safe.
class ConvolutionPlan {
 public:
  // Lives as long as the process. Blocks to time the candidates, unless an earlier run has.
  static const ConvolutionPlan& For(int device, const ConvolutionProblem& problem);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void Run(const RunContext& run, const ConvolutionOperands& operands, void* workspace) const;

 private:
  ConvolutionPlan(const RunContext& run, const ConvolutionProblem& problem);

  mutable std::mutex mutex_;
  CudnnGraph graph_;
  int64_t plan_;
  int64_t workspace_bytes_;
};

}  // namespace shoal::gpu
