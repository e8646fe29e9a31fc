#pragma once

#include "ops/matrix_product.h"

namespace shoal {

struct ProductOperands {
  const float* left;
  const float* right;
  float* result;
  bool add = false;             // To what the result holds.
  const float* bias = nullptr;  // Otherwise each row starts from this one, if given.
  bool relu = false;            // Of the result.
};

// A product of any size, on the calling thread's CpuThreads(). The result is the same on any
// number of them.
void Multiply(const MatrixProduct& product, const ProductOperands& operands);

}  // namespace shoal
