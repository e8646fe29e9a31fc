#pragma once

#include <algorithm>

#include "ops/lanes.h"
#include "ops/small_product.h"

// Copies a product's right operand into panels: (columns / kPanelColumns, depth, kPanelColumns).
// The last panel is filled up with zeros. Call these inside ParallelRanges, for its wide vectors.

namespace shoal {

// From (depth, columns).
inline void PackPanels(const float* from, int64_t stride, int64_t depth, int64_t columns,
                       float* panels) {
  const int64_t whole = columns - columns % kPanelColumns;
  // A few rows at a time, since the panels' lines compete for one set of the cache.
  for (int64_t first = 0; first < depth; first += kLanes) {
    const int64_t end = std::min(depth, first + kLanes);
    for (int64_t column = 0; column < whole; column += kPanelColumns) {
      for (int64_t k = first; k < end; ++k) {
        CopyRow(from + k * stride + column, kPanelColumns,
                panels + column * depth + k * kPanelColumns);
      }
    }
  }
  for (int64_t k = 0; k < depth && whole < columns; ++k) {
    float* row = panels + whole * depth + k * kPanelColumns;
    std::fill_n(row, kPanelColumns, 0.0F);
    std::copy(from + k * stride + whole, from + k * stride + columns, row);
  }
}

// From (columns, depth).
inline void PackPanelsTransposing(const float* from, int64_t stride, int64_t depth, int64_t columns,
                                  float* panels) {
  for (int64_t column = 0; column < columns || column % kPanelColumns != 0; column += kLanes) {
    float* to = panels + (column - column % kPanelColumns) * depth + column % kPanelColumns;
    int64_t k = 0;
    for (; k + kLanes <= depth && column + kLanes <= columns; k += kLanes) {
      TransposeSquare(from + column * stride + k, stride, to + k * kPanelColumns, kPanelColumns);
    }
    for (; k < depth; ++k) {
      Store(Lanes{}, to + k * kPanelColumns);
      for (int64_t lane = 0; lane < kLanes && column + lane < columns; ++lane) {
        to[k * kPanelColumns + lane] = from[(column + lane) * stride + k];
      }
    }
  }
}

}  // namespace shoal
