#include <algorithm>
#include <limits>

#include "engine/cpu_threads.h"
#include "engine/range.h"
#include "engine/rounding.h"
#include "ops/large_product.h"
#include "ops/panels.h"
#include "ops/parallel.h"

// A block of the right operand is packed into panels, which stay in a core's second cache while
// strips of the left operand pass by. Both copies are on the stack, and take 300 KiB.

namespace shoal {
namespace {

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockFloats = kBlockDepth * 256;
// Whole tiles of a SmallProduct, and whole cache lines of a transposed operand.
constexpr int64_t kStripRows = 48;
// So few rows do not pay for transposing the right operand.
constexpr int64_t kFewRows = 2;

// Cuts `count` into parts of whole `unit`s that are as equal as can be.
Range PartInUnits(int64_t count, int64_t unit, int64_t part, int64_t parts) {
  const Range units = SplitEvenly(DivideUp(count, unit), parts, part);
  return {std::min(count, units.begin * unit), std::min(count, units.end * unit)};
}

// How the result is divided among threads.
struct Grid {
  int64_t row_parts = 1;
  int64_t column_parts = 1;
};

Grid ChooseGrid(const MatrixProduct& product, int64_t threads) {
  // To pack or read an element, in multiplications.
  const int64_t right_cost = product.right_transposed ? 12 : 8;
  const int64_t left_cost = product.left_transposed ? 8 : 4;
  Grid best;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int64_t parts = threads; parts > 0; --parts) {
    const int64_t rows = DivideUp(product.rows, 2 * parts) * 2;
    const int64_t columns =
        DivideUp(product.columns, threads / parts * kPanelColumns) * kPanelColumns;
    const int64_t cost = rows * columns + columns * right_cost + rows * left_cost;
    if (cost >= least) continue;
    least = cost;
    best = {parts, threads / parts};
  }
  return best;
}

// A panel that the result does not fill goes through a copy that does.
void MultiplyRagged(SmallProduct tile) {
  alignas(64) float padded[kStripRows][kPanelColumns] = {};
  for (int64_t row = 0; row < tile.rows && tile.start != nullptr; ++row) {
    std::copy_n(tile.start + row * tile.start_stride, tile.columns, padded[row]);
  }
  SmallProduct whole = tile;
  whole.columns = whole.result_stride = whole.start_stride = kPanelColumns;
  whole.start = whole.result = padded[0];
  Multiply(whole);
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::copy_n(padded[row], tile.columns, tile.result + row * tile.result_stride);
  }
}

void MultiplyStrip(SmallProduct strip) {
  const int64_t ragged = strip.columns % kPanelColumns;
  strip.columns -= ragged;
  Multiply(strip);
  if (ragged == 0) return;
  strip.right += strip.columns * strip.depth;
  strip.result += strip.columns;
  if (strip.start != nullptr) strip.start += strip.columns;
  strip.columns = ragged;
  MultiplyRagged(strip);
}

void Rectify(float* matrix, int64_t stride, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, matrix += stride) {
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) matrix[i] = matrix[i] < 0 ? 0 : matrix[i];
  }
}

// Gives the strip a copy of its transposed left operand, whose lines would crowd a cache's sets.
void GatherLeft(const float* from, int64_t stride, float* copy, SmallProduct& strip) {
  for (int64_t k = 0; k < strip.depth; ++k) {
    CopyRow(from + k * stride, strip.rows, copy + k * kStripRows);
  }
  strip.left = copy;
  strip.left_row_stride = 1;
  strip.left_depth_stride = kStripRows;
}

void MultiplyBlock(const MatrixProduct& p, const ProductOperands& operands, Range rows,
                   Range columns, Range depth) {
  alignas(64) float panels[kBlockFloats];
  alignas(64) float left_copy[kBlockDepth * kStripRows];
  if (p.right_transposed) {
    PackPanelsTransposing(operands.right + columns.begin * p.depth + depth.begin, p.depth,
                          depth.size(), columns.size(), panels);
  } else {
    PackPanels(operands.right + depth.begin * p.columns + columns.begin, p.columns, depth.size(),
               columns.size(), panels);
  }
  for (int64_t row = rows.begin; row < rows.end; row += kStripRows) {
    SmallProduct strip{.rows = std::min(kStripRows, rows.end - row),
                       .columns = columns.size(),
                       .depth = depth.size(),
                       .left = operands.left + row * p.depth + depth.begin,
                       .left_row_stride = p.depth,
                       .right = panels,
                       .right_stride = kPanelColumns,
                       .right_panel_stride = depth.size() * kPanelColumns,
                       .result = operands.result + row * p.columns + columns.begin,
                       .result_stride = p.columns};
    if (operands.add || depth.begin > 0) {
      strip.start = strip.result;
      strip.start_stride = strip.result_stride;
    } else if (operands.bias != nullptr) {
      strip.start = operands.bias + columns.begin;
    }
    if (p.left_transposed && depth.size() > 0) {
      GatherLeft(operands.left + depth.begin * p.rows + row, p.rows, left_copy, strip);
    }
    MultiplyStrip(strip);
    if (operands.relu && depth.end == p.depth) {
      Rectify(strip.result, p.columns, strip.rows, strip.columns);
    }
  }
}

float InnerProduct(const float* a, const float* b, int64_t size) {
  constexpr int64_t kChains = 4;
  Lanes sums[kChains] = {};
  int64_t i = 0;
  for (; i + kChains * kLanes <= size; i += kChains * kLanes) {
    for (int64_t chain = 0; chain < kChains; ++chain) {
      Lanes of_a;
      Lanes of_b;
      Load(a + i + chain * kLanes, of_a);
      Load(b + i + chain * kLanes, of_b);
      sums[chain] += of_a * of_b;
    }
  }
  const Lanes lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
  for (; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

void MultiplyFewRows(const MatrixProduct& p, const ProductOperands& operands, Range rows,
                     Range columns) {
  for (int64_t column = columns.begin; column < columns.end; ++column) {
    const float bias = operands.bias != nullptr ? operands.bias[column] : 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float& result = operands.result[row * p.columns + column];
      result =
          (operands.add ? result : bias) +
          InnerProduct(operands.left + row * p.depth, operands.right + column * p.depth, p.depth);
      if (operands.relu && result < 0) result = 0;
    }
  }
}

void MultiplyPart(const MatrixProduct& p, const ProductOperands& operands, Range rows,
                  Range columns) {
  if (rows.size() == 0) return;
  if (p.rows <= kFewRows && p.right_transposed && !p.left_transposed) {
    return MultiplyFewRows(p, operands, rows, columns);
  }
  // One block even without depth, which writes the result.
  const int64_t depth_blocks = std::max<int64_t>(1, DivideUp(p.depth, kBlockDepth));
  const int64_t most_depth =
      std::max<int64_t>(1, PartInUnits(p.depth, kLanes, 0, depth_blocks).size());
  const int64_t most_columns = kBlockFloats / (most_depth * kPanelColumns) * kPanelColumns;
  const int64_t column_blocks = DivideUp(columns.size(), most_columns);
  for (int64_t j = 0; j < column_blocks; ++j) {
    const Range part = PartInUnits(columns.size(), kPanelColumns, j, column_blocks);
    for (int64_t k = 0; k < depth_blocks; ++k) {
      MultiplyBlock(p, operands, rows, {columns.begin + part.begin, columns.begin + part.end},
                    PartInUnits(p.depth, kLanes, k, depth_blocks));
    }
  }
}

}  // namespace

void Multiply(const MatrixProduct& product, const ProductOperands& operands) {
  const int64_t size = product.rows * product.columns;
  if (size == 0 || product.batch == 0) return;
  // As elements of a simple loop.
  const int64_t work = (product.rows + 8) * product.columns * product.depth / 32;
  const bool shared = product.batch * work >= kElementsWorthThreads;
  const Grid grid = ChooseGrid(product, shared ? DivideUp(CpuThreads(), product.batch) : 1);
  const int64_t parts = grid.row_parts * grid.column_parts;
  ParallelItems(product.batch * parts, DivideUp(work, parts), [=](int64_t item) {
    const int64_t matrix = item / parts;
    const int64_t part = item % parts;
    ProductOperands own = operands;
    own.left += matrix * product.rows * product.depth;
    own.right += matrix * product.depth * product.columns;
    own.result += matrix * size;
    MultiplyPart(
        product, own, PartInUnits(product.rows, 2, part / grid.column_parts, grid.row_parts),
        PartInUnits(product.columns, kPanelColumns, part % grid.column_parts, grid.column_parts));
  });
}

}  // namespace shoal
