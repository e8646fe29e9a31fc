#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <memory>

#include <shoal/engine/dtype.h>
#include <shoal/engine/engine.h>

namespace shoal::gpu {

// result (rows, columns) = left (rows, depth) times right (depth, columns), all row-major. A
// transposed operand is stored with its two axes swapped. Sums are taken in float32.
struct MatmulProblem {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool left_transposed = false;
  bool right_transposed = false;
  bool bias = false;  // One for each column.
  bool relu = false;
  int64_t batch = 1;  // Of consecutive matrices in each operand.
};

// A product in cuBLASLt, with the bias and the ReLU as its epilogue. One thread at a time.
class Matmul {
 public:
  Matmul(int device, const MatmulProblem& problem);

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspaceSize); }

  struct Operands {
    const void* left;
    const void* right;
    void* result;
    const void* bias = nullptr;
  };
  void Run(const RunContext& run, const Operands& operands, void* workspace);

 private:
  cublasLtHandle_t handle_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> product_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> left_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> right_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> result_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace shoal::gpu
