#include "ops/cuda/matmul.h"

#include <limits>
#include <map>
#include <mutex>
#include <numeric>
#include <string>

#include "engine/cuda/library.h"
#include "ops/cuda/gpu_kernel.h"

// cuBLAS is column-major, so it sees every matrix transposed, and gets `right` as its A and `left`
// as its B.

#define SHOAL_CUBLAS(name, ...) \
  CheckCublas(SHOAL_LIBRARY_FUNCTION(Library(), name)(__VA_ARGS__), #name)

namespace shoal::gpu {
namespace {

// What NVIDIA recommends for Hopper.
constexpr uint64_t kWorkspaceLimitBytes = uint64_t{32} << 20U;

const char* Library() {
  static const auto* const name = new std::string(StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR));
  return name->c_str();
}

void CheckCublas(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  Fail(function, " failed: ", SHOAL_LIBRARY_FUNCTION(Library(), cublasLtGetStatusString)(status));
}

cublasLtHandle_t HandleFor(int device) {
  static std::mutex mutex;
  static auto* const handles = new std::map<int, cublasLtHandle_t>;
  const std::lock_guard lock(mutex);
  SetDevice(device);
  cublasLtHandle_t& handle = (*handles)[device];
  if (handle == nullptr) SHOAL_CUBLAS(cublasLtCreate, &handle);
  return handle;
}

std::shared_ptr<cublasLtMatrixLayoutOpaque_t> MakeLayout(const MatmulProblem& problem, int64_t rows,
                                                         int64_t columns, bool transposed) {
  const DType dtype = problem.dtype;
  if (transposed) std::swap(rows, columns);
  cudaDataType type = dtype == DType::kBfloat16 ? CUDA_R_16BF : CUDA_R_32F;
  if (dtype == DType::kFloat16) type = CUDA_R_16F;
  cublasLtMatrixLayout_t made = nullptr;
  SHOAL_CUBLAS(cublasLtMatrixLayoutCreate, &made, type, columns, rows, columns);
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout(
      made, SHOAL_LIBRARY_FUNCTION(Library(), cublasLtMatrixLayoutDestroy));
  if (problem.batch == 1) return layout;
  Require(problem.batch <= std::numeric_limits<int32_t>::max(), "cuBLASLt cannot take a batch of ",
          problem.batch, " matrices");
  const auto count = static_cast<int32_t>(problem.batch);
  const int64_t stride = rows * columns;
  SHOAL_CUBLAS(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
               sizeof count);
  SHOAL_CUBLAS(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
               &stride, sizeof stride);
  return layout;
}

template <class Value>
void Set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t name, Value value) {
  SHOAL_CUBLAS(cublasLtMatmulDescSetAttribute, product, name, static_cast<const void*>(&value),
               sizeof value);
}

template <class Value>
void Set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  SHOAL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, wishes, name, &value, sizeof value);
}

std::shared_ptr<cublasLtMatmulDescOpaque_t> MakeProduct(const MatmulProblem& problem) {
  cublasLtMatmulDesc_t made = nullptr;
  SHOAL_CUBLAS(cublasLtMatmulDescCreate, &made, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  std::shared_ptr<cublasLtMatmulDescOpaque_t> product(
      made, SHOAL_LIBRARY_FUNCTION(Library(), cublasLtMatmulDescDestroy));
  Set(made, CUBLASLT_MATMUL_DESC_TRANSA, problem.right_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set(made, CUBLASLT_MATMUL_DESC_TRANSB, problem.left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.bias) {
    Set(made, CUBLASLT_MATMUL_DESC_EPILOGUE,
        problem.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    // The heuristics see no address but this one, so it shows the alignment that Run requires.
    Set(made, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{kLibraryAlignmentBytes});
  } else if (problem.relu) {
    Set(made, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  }
  return product;
}

std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> MakeWishes(const MatmulProblem& problem) {
  cublasLtMatmulPreference_t made = nullptr;
  SHOAL_CUBLAS(cublasLtMatmulPreferenceCreate, &made);
  std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> wishes(
      made, SHOAL_LIBRARY_FUNCTION(Library(), cublasLtMatmulPreferenceDestroy));
  Set(made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceLimitBytes);
  // The other schemes add partial sums in the result's type.
  Set(made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  // Only the first matrix of a batch starts where its array does.
  const auto alignment = [&](int64_t elements) {
    const int64_t stride_bytes = problem.batch == 1 ? 0 : elements * SizeOf(problem.dtype);
    return static_cast<uint32_t>(std::gcd(stride_bytes, kLibraryAlignmentBytes));
  };
  Set(made, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(problem.depth * problem.columns));
  Set(made, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(problem.rows * problem.depth));
  Set(made, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(problem.rows * problem.columns));
  Set(made, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(problem.rows * problem.columns));
  return wishes;
}

}  // namespace

Matmul::Matmul(int device, const MatmulProblem& problem)
    : handle_(HandleFor(device)),
      product_(MakeProduct(problem)),
      left_(MakeLayout(problem, problem.rows, problem.depth, problem.left_transposed)),
      right_(MakeLayout(problem, problem.depth, problem.columns, problem.right_transposed)),
      result_(MakeLayout(problem, problem.rows, problem.columns, /*transposed=*/false)) {
  int found = 0;
  SHOAL_CUBLAS(cublasLtMatmulAlgoGetHeuristic, handle_, product_.get(), right_.get(), left_.get(),
               result_.get(), result_.get(), MakeWishes(problem).get(), 1, &choice_, &found);
  Require(found > 0, "cuBLASLt has no kernel for a product of (", problem.rows, ", ", problem.depth,
          ") and (", problem.depth, ", ", problem.columns, ") in ", problem.dtype);
}

void Matmul::Run(const RunContext& run, const Operands& operands, void* workspace) {
  RequireLibraryAlignment({operands.left, operands.right, operands.result, operands.bias});
  if (operands.bias != nullptr) {
    Set(product_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
  }
  const float one = 1;
  const float zero = 0;
  SHOAL_CUBLAS(cublasLtMatmul, handle_, product_.get(), &one, operands.right, right_.get(),
               operands.left, left_.get(), &zero, operands.result, result_.get(), operands.result,
               result_.get(), &choice_.algo, workspace, choice_.workspaceSize,
               static_cast<cudaStream_t>(run.stream));
}

}  // namespace shoal::gpu
