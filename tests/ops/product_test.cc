#include "engine/cpu_threads.h"
#include "ops/large_product.h"
#include "ops/small_product.h"
#include "support/bound_symbol.h"
#include "support/picker.h"

namespace shoal::test {
namespace {

TEST(SmallProduct, AgreesWithThreeLoopsAtEveryWidth) {
  std::mt19937 random(1);
  for (int64_t columns = 1; columns < 130; ++columns) {
    const int64_t rows = 1 + columns % 19;
    const int64_t depth = 1 + columns % 7;
    const int64_t stride = columns + 1;
    const bool add = random() % 2 == 0;
    const Values left = SpreadValues(rows * depth, random);
    const Values right = SpreadValues(depth * stride, random);
    Values result = SpreadValues(rows * stride, random);
    Values expected = result;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        float& sum = expected[row * stride + column];
        if (!add) sum = 0;
        for (int64_t k = 0; k < depth; ++k)
          sum += left[k * rows + row] * right[k * stride + column];
      }
    }
    Multiply({rows, columns, depth, left.data(), 1, rows, right.data(), stride, kPanelColumns,
              result.data(), stride, add ? result.data() : nullptr, stride});
    ASSERT_TRUE(AllClose(result, expected)) << columns << " columns";
  }
}

Values ByThreeLoops(const MatrixProduct& p, const ProductOperands& operands) {
  Values result(p.batch * p.rows * p.columns);
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    const int64_t column = i % p.columns;
    const int64_t row = i / p.columns % p.rows;
    const int64_t matrix = i / p.columns / p.rows;
    const float* left = operands.left + matrix * p.rows * p.depth;
    const float* right = operands.right + matrix * p.depth * p.columns;
    double sum = operands.bias != nullptr ? operands.bias[column] : 0;
    if (operands.add) sum = operands.result[i];
    for (int64_t k = 0; k < p.depth; ++k) {
      sum += double{left[p.left_transposed ? k * p.rows + row : row * p.depth + k]} *
             right[p.right_transposed ? column * p.depth + k : k * p.columns + column];
    }
    result[i] = static_cast<float>(operands.relu ? std::max(sum, 0.0) : sum);
  }
  return result;
}

TEST(LargeProduct, AgreesWithThreeLoopsAndGivesTheSameBitsOnAnyNumberOfThreads) {
  for (uint32_t seed = 0; seed < 96; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Picker<> pick{random};
    // Around the sizes of tiles, strips, panels and blocks.
    const MatrixProduct product{.rows = pick({1, 3, 4, 8, 14, 49, 56}),
                                .columns = pick({1, 7, 16, 25, 80, 147, 290}),
                                .depth = pick({0, 1, 9, 37, 256, 257, 530}),
                                .left_transposed = seed % 2 == 1,
                                .right_transposed = seed / 2 % 2 == 1,
                                .batch = pick({1, 1, 1, 2})};
    const Values left = SpreadValues(product.batch * product.rows * product.depth, random);
    const Values right = SpreadValues(product.batch * product.depth * product.columns, random);
    const Values bias = SpreadValues(product.columns, random);
    Values alone = SpreadValues(product.batch * product.rows * product.columns, random);
    Values shared = alone;
    ProductOperands operands{.left = left.data(),
                             .right = right.data(),
                             .result = alone.data(),
                             .add = seed % 3 == 0,
                             .bias = seed % 3 == 1 ? bias.data() : nullptr,
                             .relu = seed % 5 == 0};
    const Values expected = ByThreeLoops(product, operands);
    const ScopedCpuThreads one(1);
    Multiply(product, operands);
    ASSERT_TRUE(AllClose(alone, expected, 3e-5));
    const ScopedCpuThreads several(static_cast<int>(pick({2, 3, 6})));
    operands.result = shared.data();
    Multiply(product, operands);
    ASSERT_EQ(shared, alone);
  }
}

}  // namespace
}  // namespace shoal::test
