#pragma once

#include <memory>
#include <mutex>

#include "ops/causal_attention.h"

namespace shoal::gpu {

struct AttentionOperands {
  void* data;
  void* output;
  float* log_sums;
  // For the backward pass.
  void* output_grad = nullptr;
  void* data_grad = nullptr;
};

// One pass of CausalAttention as cuDNN's fused kernel. It is defined in cudnn_graph.cc, so that the
// build compiles the frontend's headers once. Thread-safe.
class CudnnAttention {
 public:
  enum class Pass { kForward, kBackward };

  // Null if cuDNN has no kernel for the problem on this card. Making one may take seconds, so each
  // is kept for as long as the process runs.
  static const CudnnAttention* For(int device, const AttentionSizes& sizes, DType dtype, Pass pass);

  ~CudnnAttention();

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void Run(const RunContext& run, const AttentionOperands& operands, void* workspace) const;

 private:
  struct Frontend;
  CudnnAttention(std::unique_ptr<Frontend> frontend, int64_t part_bytes);

  std::unique_ptr<Frontend> frontend_;
  int64_t part_bytes_;  // From a query to its key, and from that to its value.
  int64_t workspace_bytes_ = 0;
  mutable std::mutex mutex_;
};

}  // namespace shoal::gpu
