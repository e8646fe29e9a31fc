#include "engine/cpu_threads.h"
#include "ops/grey_convolution.h"
#include "ops/winograd.h"
#include "support/bound_symbol.h"
#include "support/picker.h"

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

// Runs Backward once for each of `wanted`, whose bits stand for the inputs.
void ExpectPlainLoopsResults(Operator& kernel, std::array<Operand, 3> operands, Operand dy,
                             const Shape& pad, const std::vector<int>& wanted) {
  const int64_t bytes = std::max(kernel.ForwardWorkspaceBytes(), kernel.BackwardWorkspaceBytes());
  Values workspace(bytes / sizeof(float), NAN);
  const OpContext context{.workspace = reinterpret_cast<std::byte*>(workspace.data())};
  auto& [x, w, b] = operands;
  const Results expected = ByPlainLoops(x, w, b, dy, pad);
  const std::array inputs = {x.AsTensor(), w.AsTensor(), b.AsTensor()};
  Operand y = dy;
  kernel.Forward(context, {inputs, std::array{y.AsTensor()}});
  EXPECT_LT(RelativeError(y.memory, expected.y), 1e-5);
  for (const int bits : wanted) {
    std::array gradients = operands;
    std::array<Tensor, 3> results;
    for (int i = 0; i < 3; ++i) {
      if ((bits & 1 << i) != 0) results[i] = gradients[i].AsTensor();
    }
    kernel.Backward(context, {std::array{dy.AsTensor()}, inputs, {}, results});
    for (int i = 0; i < 3; ++i) {
      if (!results[i].wanted()) continue;
      EXPECT_LT(RelativeError(gradients[i].memory,
                              *std::array{&expected.dx, &expected.dw, &expected.db}[i]),
                1e-5)
          << i;
    }
  }
}

TEST(Winograd, MatchesPlainLoopsOnAnyNumberOfThreads) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Picker<> pick{random};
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
    const TensorSpec out = images(large ? 26 : pick({2, 3, 5}), pick({7, 8}), pick({7, 8, 11}));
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

    // All together, or each alone.
    ExpectPlainLoopsResults(*kernel, {x, w, b}, dy, pad,
                            seed % 2 == 0 ? std::vector{7} : std::vector{1, 2, 4});
  }
}

TEST(GreyConvolution, MatchesPlainLoopsOnAnyNumberOfThreads) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Picker<> pick{random};
    const ScopedCpuThreads threads(static_cast<int>(pick({1, 2, 3})));
    const int64_t side = pick({1, 3, 5});
    const Shape pad{pick({0, 1, 6}), pick({0, 2, 9})};
    const TensorSpec in{seed < 2 ? Shape{70, 1, 5, 5}
                                 : Shape{pick({1, 2, 5}), 1, pick({5, 17}), pick({5, 20, 140})}};
    const int64_t channels = pick({3, 20, 32});
    const TensorSpec out{{in.shape[0], channels, in.shape[2] + 2 * pad[0] - side + 1,
                          in.shape[3] + 2 * pad[1] - side + 1},
                         DType::kFloat32,
                         channels};
    const std::array<Operand, 3> operands = {Operand(in, random),
                                             Operand({{channels, 1, side, side}}, random),
                                             Operand({{channels}}, random)};
    const auto kernel = MakeGreyConvolution(
        {.kernel = {side, side}, .stride = {1, 1}, .dilate = {1, 1}, .pad = pad},
        {.inputs = {in, operands[1].spec, operands[2].spec},
         .outputs = {out},
         .needs_gradient = {false, true, true}});
    ASSERT_NE(kernel, nullptr);
    ExpectPlainLoopsResults(*kernel, operands, Operand(out, random), pad,
                            seed % 2 == 0 ? std::vector{6} : std::vector{2, 4});
  }
}

// Only channels that lie together, as a convolution leaves them, take the short way of pooling.
TEST(Pooling, HalvesAConvolutionsOutputAsItDoesPlainImages) {
  const Attributes halving = {{"kernel", "(2,2)"}, {"stride", "(2,2)"}};
  for (const int64_t channels : {8, 20, 32}) {
    const Symbol convolved =
        Symbol::Apply("Convolution", "conv", {Symbol::Variable("data")},
                      {{"kernel", "(1,1)"}, {"num_filter", std::to_string(channels)}});
    const auto pool = [&](const Symbol& images) {
      const Symbol active =
          channels == 20 ? Symbol::Apply("Activation", "relu", {images}, {{"act_type", "relu"}})
                         : images;
      return BoundSymbol(Symbol::Apply("Pooling", "pool", {active}, halving),
                         {{"data", {2, 16, 4, 6}}});
    };
    BoundSymbol together = pool(convolved);
    BoundSymbol plain =
        pool(Symbol::Apply("Reshape", "plain", {convolved}, {{"shape", "(0,0,0,0)"}}));
    together.ForwardBackward();
    plain.ForwardBackward();
    ExpectSameResults(together, plain, 1e-5);
  }
}

}  // namespace
}  // namespace shoal::test
