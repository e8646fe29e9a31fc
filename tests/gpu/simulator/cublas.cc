// cuBLASLt's matrix product, from its documentation: column-major, with a bias for each row.
#include <cublasLt.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "gpu/simulator/elements.h"
#include "gpu/simulator/simulator.h"

namespace shoal::simulator {
namespace {

constexpr size_t kWorkspaceBytes = 1000;

struct Layout {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Product {
  cublasOperation_t a = CUBLAS_OP_N;
  cublasOperation_t b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

template <class T>
T& As(void* handle) {
  return *static_cast<T*>(handle);
}

template <class Value>
cublasStatus_t Assign(Value& field, const void* value, size_t bytes) {
  if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// An operand after its operation, with one line of `depth` values for each row or column of D.
struct Factor {
  int64_t lines() const { return lines_are_rows ? layout.rows : layout.columns; }
  int64_t depth() const { return lines_are_rows ? layout.columns : layout.rows; }

  std::vector<float> Read(const void* memory, int64_t matrix) const {
    const Elements elements{memory, layout.dtype};
    std::vector<float> values;
    for (int64_t line = 0; line < lines(); ++line) {
      for (int64_t k = 0; k < depth(); ++k) {
        values.push_back(
            elements[matrix * layout.batch_stride +
                     (lines_are_rows ? k * layout.stride + line : line * layout.stride + k)]);
      }
    }
    return values;
  }

  Layout layout;
  bool lines_are_rows;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "the simulator refused"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  static int only;
  *handle = reinterpret_cast<cublasLtHandle_t>(&only);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t stride) {
  if (stride < static_cast<int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  DType dtype = type == CUDA_R_16BF ? DType::kBfloat16 : DType::kFloat32;
  if (type == CUDA_R_16F) dtype = DType::kFloat16;
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
      new Layout{dtype, static_cast<int64_t>(rows), static_cast<int64_t>(columns), stride});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  Layout& layout = As<Layout>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return Assign(layout.batch, value, bytes);
  if (name != CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return CUBLAS_STATUS_NOT_SUPPORTED;
  return Assign(layout.batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete &As<Layout>(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t /*sums*/,
                                        cudaDataType_t /*scales*/) {
  *product = reinterpret_cast<cublasLtMatmulDesc_t>(new Product);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
  delete &As<Product>(product);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  Product& product = As<Product>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return Assign(product.a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return Assign(product.b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return Assign(product.epilogue, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return Assign(product.bias, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  *wishes = new cublasLtMatmulPreferenceOpaque_t;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  delete wishes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*wishes*/,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* /*value*/, size_t bytes) {
  const size_t expected = name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4;
  return bytes == expected ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*product*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*wishes*/, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  *results = {.workspaceSize = kWorkspaceBytes};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* /*algo*/,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Product product = As<Product>(description);
  const Factor left{As<Layout>(a_layout), product.a == CUBLAS_OP_N};
  const Factor right{As<Layout>(b_layout), product.b == CUBLAS_OP_T};
  const Layout shape = As<Layout>(d_layout);
  if (left.lines() != shape.rows || right.lines() != shape.columns ||
      left.layout.batch != shape.batch || right.layout.batch != shape.batch ||
      left.depth() != right.depth() || workspace_bytes < kWorkspaceBytes ||
      reinterpret_cast<uintptr_t>(workspace) % 256 != 0 || *static_cast<const float*>(alpha) != 1 ||
      *static_cast<const float*>(beta) != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto multiply = [=](int64_t matrix) {
    const std::vector<float> rows = left.Read(a, matrix);
    const std::vector<float> columns = right.Read(b, matrix);
    const int64_t depth = left.depth();
    for (int64_t column = 0; column < shape.columns; ++column) {
      for (int64_t row = 0; row < shape.rows; ++row) {
        float sum = 0;
        for (int64_t k = 0; k < depth; ++k)
          sum += rows[row * depth + k] * columns[column * depth + k];
        if ((product.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
          sum += Elements{product.bias, shape.dtype}[row];
        }
        if ((product.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) sum = std::max(sum, 0.0F);
        Elements{d, shape.dtype}.Set(matrix * shape.batch_stride + column * shape.stride + row,
                                     sum);
      }
    }
  };
  const cudaError_t status = Enqueue(stream, [=] {
    std::memset(workspace, 0xFF, kWorkspaceBytes);
    for (int64_t matrix = 0; matrix < shape.batch; ++matrix) multiply(matrix);
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace shoal::simulator
