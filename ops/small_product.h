#pragma once

#include <cstdint>

namespace shoal {

// A right operand may be stored as panels of this many columns.
inline constexpr int64_t kPanelColumns = 16;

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
  int64_t right_panel_stride = kPanelColumns;
  float* result;
  int64_t result_stride;
  // What the product is added to, if anything: the result itself, or with a stride of 0 a bias.
  const float* start = nullptr;
  int64_t start_stride = 0;
};

// Runs on the calling thread and has no cost of starting, so it suits the inside of a parallel
// loop. Every sum is taken in the order of depth.
void Multiply(const SmallProduct& product);

}  // namespace shoal
