#pragma once

#include <gmock/gmock.h>

#include <random>

#include <shoal/engine/sparse.h>
#include <shoal/graph/autograd.h>
#include <shoal/graph/imperative.h>

namespace shoal::test {

// About half of its rows are zero, and a `share` of the other elements are not.
inline NDArray MostlyZeros(std::mt19937& random, const Shape& shape, Context ctx, float share) {
  std::uniform_real_distribution<float> draw;
  std::vector<float> values(shape.size());
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t i = random() % 2 == 0 ? shape[1] : 0; i < shape[1]; ++i) {
      values[row * shape[1] + i] = draw(random) < share ? draw(random) - 0.5F : 0;
    }
  }
  const NDArray array(shape, ctx);
  array.CopyFrom(values);
  return array;
}

// Compares products, lookups and their gradients with those of the same arrays, dense.
inline void ExpectSparseCallsMatchDenseOnes(uint32_t seed, Context ctx) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  std::mt19937 random(seed);
  const auto extent = [&random](int most) { return static_cast<int64_t>(1 + random() % most); };
  const auto expect_near = [](const NDArray& sparse, const NDArray& dense) {
    EXPECT_EQ(sparse.shape(), dense.shape());
    EXPECT_THAT(sparse.ToVector(), testing::Pointwise(testing::FloatNear(1e-5), dense.ToVector()));
  };
  const int64_t samples = extent(6);
  const int64_t rows = extent(12);
  const int64_t width = extent(40);
  const NDArray data = MostlyZeros(random, {samples, rows}, ctx, 0.4F);
  const NDArray csr = CastStorage(data, StorageType::kCsr);
  const NDArray dense = MostlyZeros(random, {rows, width}, ctx, 1);
  const NDArray head = MostlyZeros(random, {samples, width}, ctx, 1);
  expect_near(csr, data);
  const NDArray transposed = Invoke("dot", {csr, head}, {{"transpose_a", "1"}});
  EXPECT_EQ(transposed.storage_type(), StorageType::kRowSparse);
  expect_near(transposed, Invoke("dot", {data, head}, {{"transpose_a", "1"}}));

  const NDArray ids({samples}, ctx, DType::kInt64);
  std::vector<int64_t> drawn(samples);
  for (int64_t& id : drawn) id = extent(static_cast<int>(rows)) - 1;
  ids.CopyFrom(drawn);
  const auto run = [&](const NDArray& lhs, const NDArray& weight) {
    const autograd::Scope recording = autograd::Record();
    const NDArray looked_up =
        Invoke("Embedding", {ids, weight},
               {{"input_dim", std::to_string(rows)}, {"output_dim", std::to_string(width)}});
    const NDArray sum = Invoke("elemwise_add", {Invoke("dot", {lhs, weight}), looked_up});
    autograd::Backward({sum}, {.head_gradients = {head}});
    return sum;
  };
  const OpRequest request = seed % 2 == 0 ? OpRequest::kWrite : OpRequest::kAdd;
  const NDArray weight =
      seed % 3 == 0 ? dense.Detach() : CastStorage(dense, StorageType::kRowSparse);
  const NDArray gradient = SparseZeros(StorageType::kRowSparse, dense.shape(), ctx);
  autograd::MarkVariable(weight, gradient, request);
  const NDArray expected = autograd::AttachGradient(dense, request);
  for (int pass = 0; pass < 2; ++pass) expect_near(run(csr, weight), run(data, dense));
  expect_near(gradient, expected);
  drawn.insert(drawn.end(), PartsOf(csr)->indices.begin(), PartsOf(csr)->indices.end());
  EXPECT_THAT(PartsOf(gradient)->indices, testing::IsSubsetOf(drawn));
}

}  // namespace shoal::test
