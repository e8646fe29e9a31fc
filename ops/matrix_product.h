#pragma once

#include <cstdint>

namespace shoal {

// result (rows, columns) = left (rows, depth) times right (depth, columns), all row-major, for each
// of `batch` consecutive matrices. A transposed operand is stored with its two axes swapped.
struct MatrixProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool left_transposed = false;
  bool right_transposed = false;
  int64_t batch = 1;
};

}  // namespace shoal
