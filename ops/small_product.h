#pragma once

#include <cstdint>

namespace shoal {

// result (rows, columns) = left (rows, depth) times right (depth, columns), for operands that fit
// in a core's caches. Strides count elements.
struct SmallProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* left;
  int64_t left_row_stride;
  int64_t left_depth_stride = 1;
  const float* right;
  int64_t right_stride;
  float* result;
  int64_t result_stride;
  bool add = false;  // To what the result holds.
};

// Runs on the calling thread and has no cost of starting, so it suits the inside of a parallel
// loop, where a oneDNN primitive does not. Every sum is taken in the order of depth.
void Multiply(const SmallProduct& product);

}  // namespace shoal
