#include "ops/winograd.h"

#include "engine/cpu_threads.h"
#include "support/bound_symbol.h"

namespace shoal::test {
namespace {

// An operand with its memory. Indices are those of the declared layout.
struct Operand {
  Operand(TensorSpec stored, std::mt19937& random)
      : spec(std::move(stored)), memory(SpreadValues(spec.shape.size(), random)) {}

  size_t PlaceOf(int64_t n, int64_t c, int64_t row, int64_t column) const {
    const Shape& shape = spec.shape;
    const int64_t block = spec.channel_block;
    return (((n * shape[1] + c) / block * shape[2] + row) * shape[3] + column) * block + c % block;
  }
  Tensor AsTensor() { return {memory.data(), &spec, OpRequest::kWrite}; }

  TensorSpec spec;
  Values memory;
};

struct Results {
  std::vector<double> y, dx, dw, db;
};

Results ByPlainLoops(const Operand& x, const Operand& w, const Operand& b, const Operand& dy,
                     const Shape& pad) {
  Results sums{std::vector<double>(dy.memory.size()), std::vector<double>(x.memory.size()),
               std::vector<double>(w.memory.size()), std::vector<double>(b.memory.size())};
  const Shape& in = x.spec.shape;
  const Shape& out = dy.spec.shape;
  const int64_t side = w.spec.shape[2];
  const int64_t taps = in[1] * side * side;
  const int64_t plane = in[2] * in[3];
  const int64_t block = x.spec.channel_block;
  for (int64_t i = 0; i < out.size(); ++i) {
    const int64_t n = i / out.Product(1, 4);
    const int64_t k = i / out.Product(2, 4) % out[1];
    const size_t result = dy.PlaceOf(n, k, i / out[3] % out[2], i % out[3]);
    const double gradient = dy.memory[result];
    sums.y[result] = b.memory[k];
    sums.db[k] += gradient;
    for (int64_t tap = 0; tap < side * side; ++tap) {
      const int64_t row = i / out[3] % out[2] + tap / side - pad[0];
      const int64_t column = i % out[3] + tap % side - pad[1];
      if (row < 0 || row >= in[2] || column < 0 || column >= in[3]) continue;
      const size_t pixel = x.PlaceOf(n, 0, row, column);
      for (int64_t c = 0, weight = k * taps + tap; weight < (k + 1) * taps;
           ++c, weight += side * side) {
        const size_t value = pixel + (c - c % block) * plane + c % block;
        sums.y[result] += double{x.memory[value]} * w.memory[weight];
        sums.dx[value] += gradient * w.memory[weight];
        sums.dw[weight] += gradient * x.memory[value];
      }
    }
  }
  return sums;
}

// The largest error over the largest value.
double RelativeError(const Values& actual, const std::vector<double>& expected) {
  double error = 0;
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error = std::isnan(actual[i]) ? INFINITY : std::max(error, std::abs(actual[i] - expected[i]));
    largest = std::max(largest, std::abs(expected[i]));
  }
  return error / largest;
}

TEST(Winograd, MatchesPlainLoopsOnAnyNumberOfThreads) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto pick = [&](std::vector<int64_t> choices) {
      return choices[random() % choices.size()];
    };
    const auto images = [&](int64_t batch, int64_t height, int64_t width) {
      const int64_t channels = pick({16, 19, 24, 32, 36});
      const int64_t block = pick({8, 16, channels});
      return TensorSpec{{batch, channels, height, width},
                        DType::kFloat32,
                        channels % block == 0 ? block : channels};
    };
    // The last cases have more tiles than are taken at once.
    const bool large = seed >= 22;
    const ScopedCpuThreads threads(large ? 1 : static_cast<int>(pick({1, 2, 3, 6})));
    const int64_t side = large ? 5 : pick({3, 5});
    const Shape pad{pick({0, 1, 2}), pick({0, 1, 3})};
    const TensorSpec out = images(large ? 18 : pick({2, 3, 5}), pick({7, 8}), pick({7, 8, 11}));
    const TensorSpec in = images(out.shape[0], out.shape[2] + side - 1 - 2 * pad[0],
                                 out.shape[3] + side - 1 - 2 * pad[1]);
    Operand x(in, random);
    Operand w({{out.shape[1], in.shape[1], side, side}}, random);
    Operand b({{out.shape[1]}}, random);
    Operand dy(out, random);
    const auto kernel = MakeWinogradConvolution(
        {.kernel = {side, side}, .stride = {1, 1}, .dilate = {1, 1}, .pad = pad},
        {.inputs = {x.spec, w.spec, b.spec}, .outputs = {out}});
    ASSERT_NE(kernel, nullptr);

    const int64_t bytes =
        std::max(kernel->ForwardWorkspaceBytes(), kernel->BackwardWorkspaceBytes());
    Values workspace(bytes / sizeof(float), NAN);
    const OpContext context{.workspace = reinterpret_cast<std::byte*>(workspace.data())};
    Operand y = dy;
    std::array gradients = {x, w, b};
    const std::array inputs = {x.AsTensor(), w.AsTensor(), b.AsTensor()};
    kernel->Forward(context, {inputs, std::array{y.AsTensor()}});
    // All together, or each alone.
    for (const int wanted : seed % 2 == 0 ? std::vector{7} : std::vector{1, 2, 4}) {
      std::array<Tensor, 3> results;
      for (int i = 0; i < 3; ++i) {
        if ((wanted & 1 << i) != 0) results[i] = gradients[i].AsTensor();
      }
      kernel->Backward(context, {std::array{dy.AsTensor()}, inputs, {}, results});
    }
    const Results expected = ByPlainLoops(x, w, b, dy, pad);
    EXPECT_LT(RelativeError(y.memory, expected.y), 1e-5);
    EXPECT_LT(RelativeError(gradients[0].memory, expected.dx), 1e-5);
    EXPECT_LT(RelativeError(gradients[1].memory, expected.dw), 1e-5);
    EXPECT_LT(RelativeError(gradients[2].memory, expected.db), 1e-5);
  }
}

}  // namespace
}  // namespace shoal::test
