// Compiled with fused multiply-adds. Every path through it fuses alike.
#include <cstring>

#include "ops/small_product.h"

namespace shoal {
namespace {

template <int Width>
struct Lanes {
  using Vector [[gnu::vector_size(Width * sizeof(float))]] = float;
};

template <>
struct Lanes<1> {
  using Vector = float;
};

// Keeps Rows by Vectors sums in registers.
template <int Width, int Vectors, int Rows>
void Tile(const SmallProduct& p, int64_t row, int64_t column) {
  using Vector = typename Lanes<Width>::Vector;
  const float* left = p.left + row * p.left_row_stride;
  const float* right =
      p.right + column / kPanelColumns * p.right_panel_stride + column % kPanelColumns;
  float* result = p.result + row * p.result_stride + column;
  Vector sums[Rows][Vectors] = {};
  if (p.start != nullptr) {
    const float* start = p.start + row * p.start_stride + column;
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) {
      Vector sum;
      std::memcpy(&sum, start + i / Vectors * p.start_stride + i % Vectors * Width, sizeof sum);
      sums[i / Vectors][i % Vectors] = sum;
    }
  }
#pragma GCC unroll 4
  for (int64_t k = 0; k < p.depth; ++k, left += p.left_depth_stride, right += p.right_stride) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) {
      const int lane = i % Vectors * Width;
      Vector factors;
      std::memcpy(&factors,
                  right + lane / kPanelColumns * p.right_panel_stride + lane % kPanelColumns,
                  sizeof factors);
      sums[i / Vectors][i % Vectors] += left[i / Vectors * p.left_row_stride] * factors;
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) {
    const Vector sum = sums[i / Vectors][i % Vectors];
    std::memcpy(result + i / Vectors * p.result_stride + i % Vectors * Width, &sum, sizeof sum);
  }
}

// Takes strips of Width * Vectors columns for as long as there are that many.
template <int Width, int Vectors, int Rows>
void Strips(const SmallProduct& p, int64_t& column) {
  for (; column + Width * Vectors <= p.columns; column += Width * Vectors) {
    int64_t row = 0;
    // Two rows alone take as long as four, so the last eight go as two fours.
    const int64_t end = p.rows - (Rows == 6 && p.rows % 6 == 2 ? 8 : 0);
    for (; row + Rows <= end; row += Rows) Tile<Width, Vectors, Rows>(p, row, column);
    for (; Rows > 4 && row + 4 <= p.rows; row += 4) Tile<Width, Vectors, 4>(p, row, column);
    for (; row + 2 <= p.rows; row += 2) Tile<Width, Vectors, 2>(p, row, column);
    if (row < p.rows) Tile<Width, Vectors, 1>(p, row, column);
  }
}

void NarrowStrips(const SmallProduct& p, int64_t& column) {
  Strips<4, 2, 4>(p, column);
  Strips<4, 1, 8>(p, column);
  Strips<1, 1, 4>(p, column);
}

#if defined(__x86_64__) && !defined(SHOAL_BASELINE_ISA)
[[gnu::target("avx2,fma"), gnu::flatten]] void Avx2Strips(const SmallProduct p, int64_t column) {
  Strips<8, 2, 6>(p, column);
  Strips<8, 1, 8>(p, column);
  NarrowStrips(p, column);
}

[[gnu::target("avx512f"), gnu::flatten]] int64_t Avx512Strips(const SmallProduct p) {
  int64_t column = 0;
  Strips<16, 4, 6>(p, column);
  Strips<16, 2, 8>(p, column);
  Strips<16, 1, 8>(p, column);
  return column;
}
#endif

}  // namespace

void Multiply(const SmallProduct& product) {
  int64_t column = 0;
#if defined(__x86_64__) && !defined(SHOAL_BASELINE_ISA)
  if (__builtin_cpu_supports("avx512f")) column = Avx512Strips(product);
  if (column == product.columns) return;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return Avx2Strips(product, column);
  }
#endif
  NarrowStrips(product, column);
}

}  // namespace shoal
