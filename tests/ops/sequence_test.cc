#include <shoal/ops/operator_property.h>

#include "engine/range.h"
#include "ops/vector_math.h"
#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/operator_case.h"

namespace shoal::test {
namespace {

TEST(VectorMath, AgreesWithLibmAndKeepsNaN) {
  for (int i = -8690; i <= 8870; ++i) {
    const float x = static_cast<float>(i) / 100 + 0.001F;
    const double exact = x;
    ASSERT_NEAR(VectorExp(x) / std::exp(exact), 1, 1e-6) << x;
    ASSERT_NEAR(VectorTanh(x) / std::tanh(exact), 1, 1e-6) << x;
    ASSERT_NEAR(VectorSigmoid(x) * (1 + std::exp(-exact)), 1, 1e-6) << x;
    ASSERT_NEAR(VectorNormal(x).below, std::erfc(-exact / std::sqrt(2)) / 2, 5e-7) << x;
    ASSERT_NEAR(VectorNormal(x).density, std::exp(-exact * exact / 2) / std::sqrt(2 * M_PI), 1e-7)
        << x;
  }
  const auto all = [](float x) {
    return Values{VectorExp(x), VectorTanh(x), VectorSigmoid(x), 2 * VectorNormal(x).below - 1};
  };
  EXPECT_EQ(all(INFINITY), (Values{INFINITY, 1, 1, 1}));
  EXPECT_EQ(all(-INFINITY), (Values{0, -1, 0, -1}));
  EXPECT_THAT(all(NAN), testing::Each(testing::IsNan()));
}

// The output and the data's gradient by the definition, in double precision.
struct PlainAttention {
  PlainAttention(const Shape& shape, int64_t heads, const Values& data, const Values& output_grad)
      : width(shape[2] / 3),
        size(width / heads),
        x(data.begin(), data.end()),
        dy(output_grad.begin(), output_grad.end()),
        y(dy.size()),
        dx(x.size()) {
    for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
      for (int64_t head = 0; head < heads; ++head) Attend(row - row % shape[1], row, head * size);
    }
  }

  void Attend(int64_t first_row, int64_t row, int64_t column) {
    const auto at = [&](int64_t token, int64_t part) {
      return (token * 3 + part) * width + column;
    };
    const auto dot = [&](const double* a, const double* b) {
      return std::inner_product(a, a + size, b, 0.0);
    };
    const double scale = 1 / std::sqrt(size);
    const int64_t out = row * width + column;
    std::vector<double> weights;
    for (int64_t token = first_row; token <= row; ++token) {
      weights.push_back(std::exp(scale * dot(&x[at(row, 0)], &x[at(token, 1)])));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int64_t token = first_row; token <= row; ++token) {
      const double weight = weights[token - first_row] / sum;
      for (int64_t i = 0; i < size; ++i) y[out + i] += weight * x[at(token, 2) + i];
    }
    for (int64_t token = first_row; token <= row; ++token) {
      const double weight = weights[token - first_row] / sum;
      const double slope =
          scale * weight * (dot(&dy[out], &x[at(token, 2)]) - dot(&dy[out], &y[out]));
      for (int64_t i = 0; i < size; ++i) {
        dx[at(row, 0) + i] += slope * x[at(token, 1) + i];
        dx[at(token, 1) + i] += slope * x[at(row, 0) + i];
        dx[at(token, 2) + i] += weight * dy[out + i];
      }
    }
  }

  int64_t width;
  int64_t size;
  std::vector<double> x;
  std::vector<double> dy;
  std::vector<double> y;
  std::vector<double> dx;
};

TEST(CausalAttention, AgreesWithItsDefinition) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int64_t>(1 + random() % most); };
  for (const int64_t time : {1, 2, 31, 32, 33, 64, 75}) {
    // At the larger size, the exponential of a score overflows a float.
    for (const float size : {2.0F, 12.0F}) {
      const int64_t heads = up_to(3);
      const OperatorCase c{"CausalAttention",
                           {{"num_heads", StrCat(heads)}},
                           {{up_to(3), time, 3 * heads * up_to(40)}}};
      SCOPED_TRACE(StrCat(c, " of size ", size));
      BoundSymbol bound(c.MakeSymbol(), c.Shapes());
      Values data = bound.Argument("in0");
      const int64_t width = c.inputs[0][2] / 3;
      for (int64_t i = 0; i < std::ssize(data); ++i) data[i] *= i / width % 3 < 2 ? size : 1;
      bound.Set("in0", data);
      bound.ForwardBackward();
      const PlainAttention plain(c.inputs[0], heads, data, bound.heads[0].ToVector());
      EXPECT_TRUE(AllClose(bound.Gradient("in0"), {plain.dx.begin(), plain.dx.end()}, 1e-4));
      EXPECT_TRUE(AllClose(bound.Forward(false), {plain.y.begin(), plain.y.end()}, 1e-4));
    }
  }
}

const Attributes kTwoLayers = {{"mode", "lstm"}, {"state_size", "40"}, {"num_layers", "2"}};

Attributes TwoLayersWith(Attributes settings) {
  settings.insert(kTwoLayers.begin(), kTwoLayers.end());
  return settings;
}

TEST(Sequences, NoOutputDependsOnALaterToken) {
  constexpr int64_t kTime = 70;
  for (const OperatorCase& c :
       {OperatorCase{"CausalAttention", {{"num_heads", "2"}}, {{1, kTime, 48}}},
        OperatorCase{"RNN", TwoLayersWith({{"p", "0.2"}}), {{kTime, 2, 5}}}}) {
    BoundSymbol bound(c.MakeSymbol(), c.Shapes());
    Values data = bound.Argument("in0");
    Values before = bound.Forward();
    for (int64_t token = kTime - 1; token >= 0; --token) {
      const int64_t size = std::ssize(data) / kTime;
      for (int64_t i = token * size; i < (token + 1) * size; ++i) data[i] *= -30;
      bound.Set("in0", data);
      const Values after = bound.Forward();
      const int64_t first_change = std::ranges::mismatch(before, after).in1 - before.begin();
      ASSERT_EQ(first_change / (std::ssize(after) / kTime), token) << c;
      before = after;
    }
  }
}

std::vector<Values> ResultsOn(int threads, const Symbol& symbol, const Shape& x,
                              const BindOptions& options = {}) {
  const auto engine = Engine::Create({.cpu_threads = threads});
  std::mt19937 random(1);
  const auto make = [&](const Shape& shape) {
    NDArray array(shape, Context(), DType::kFloat32, *engine);
    array.CopyFrom(SpreadValues(shape.size(), random));
    return array;
  };
  BindArrays arrays;
  size_t next = 0;
  for (const Shape& shape : std::vector(symbol.InferShape({{"x", x}}).arguments)) {
    const std::string name = symbol.ListArguments()[next++];
    arrays.arguments[name] = make(shape);
    arrays.gradients[name] = make(shape);
  }
  Executor executor(symbol, arrays, options);
  executor.Forward(true);
  executor.Backward({make(executor.outputs()[0].shape())});
  std::vector<Values> results = {executor.outputs()[0].ToVector()};
  for (const auto& [name, array] : arrays.gradients) results.push_back(array.ToVector());
  return results;
}

std::vector<Values> ResultsOn(int threads, const OperatorCase& c) {
  return ResultsOn(threads, Symbol::Apply(c.type, "op", {Symbol::Variable("x")}, c.settings),
                   c.inputs[0]);
}

TEST(Sequences, OurKernelsGiveTheSameBitsOnAnyNumberOfThreads) {
  for (const OperatorCase& c :
       {OperatorCase{"CausalAttention", {{"num_heads", "3"}}, {{5, 70, 45}}},
        OperatorCase{"LayerNorm", {}, {{701, 37}}}}) {
    EXPECT_TRUE(ResultsOn(1, c) == ResultsOn(3, c)) << c;
  }
}

TEST(Rnn, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const char* mode : {"lstm", "gru"}) {
    const OperatorCase c{
        "RNN", {{"mode", mode}, {"state_size", "100"}, {"num_layers", "1"}}, {{3, 20, 4}}};
    EXPECT_TRUE(ResultsOn(1, c) == ResultsOn(3, c)) << c;
  }
}

// The tokens are integers, and the table has a second reader.
TEST(Rnn, FusedWithAnEmbeddingGivesTheSameBitsOnAnyNumberOfThreads) {
  const auto scaled = [](const std::string& name, const char* factor) {
    return Symbol::Apply("_mul_scalar", name + "_scaled", {Symbol::Variable(name)},
                         {{"scalar", factor}});
  };
  const Symbol table = Symbol::Variable("table");
  const Symbol tokens = Symbol::Apply("Cast", "tokens", {scaled("x", "8")}, {{"dtype", "int32"}});
  const Symbol embedded = Symbol::Apply("Embedding", "embed", {tokens, table},
                                        {{"input_dim", "7"}, {"output_dim", "100"}});
  for (const char* mode : {"lstm", "gru"}) {
    SCOPED_TRACE(mode);
    const Symbol rnn = Symbol::Apply("RNN", "rnn", {embedded, scaled("parameters", "0.05")},
                                     {{"mode", mode}, {"state_size", "100"}, {"num_layers", "1"}});
    const Symbol scores = Symbol::Apply("FullyConnected", "head", {rnn, table},
                                        {{"num_hidden", "7"}, {"flatten", "false"}});
    const std::vector<Values> fused = ResultsOn(3, scores, {3, 20});
    EXPECT_TRUE(fused == ResultsOn(1, scores, {3, 20}));
    const std::vector<Values> plain = ResultsOn(1, scores, {3, 20}, {.optimize = false});
    EXPECT_FALSE(fused == plain) << "nothing was fused";
    for (size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(AllClose(fused[i], plain[i], 1e-4)) << i;
  }
}

// Of a (planes, samples, width) array.
Values SamplesOf(const NDArray& array, Range samples) {
  const Values all = array.ToVector();
  const Shape& shape = array.shape();
  Values part;
  for (int64_t i = 0; i < shape.size(); ++i) {
    const int64_t sample = i / shape[2] % shape[1];
    if (sample >= samples.begin && sample < samples.end) part.push_back(all[i]);
  }
  return part;
}

// The kernel cuts time into runs only for the whole batch.
TEST(Rnn, ALargeBatchGivesWhatItsPartsGive) {
  for (const char* mode : {"lstm", "gru", "rnn_tanh"}) {
    SCOPED_TRACE(mode);
    const auto bind = [&](int64_t batch) {
      const OperatorCase c{
          "RNN",
          {{"mode", mode}, {"state_size", "3"}, {"num_layers", "2"}, {"bidirectional", "true"}},
          {{7, batch, 2}}};
      return BoundSymbol(c.MakeSymbol(), c.Shapes());
    };
    BoundSymbol whole = bind(90);
    whole.ForwardBackward();
    BoundSymbol part = bind(30);
    Values sum(whole.Argument("op_parameters").size());
    for (const Range samples : {Range{0, 30}, Range{30, 60}, Range{60, 90}}) {
      for (const auto& [name, array] : whole.executor.arg_dict()) {
        part.Set(name, name == "op_parameters" ? array.ToVector() : SamplesOf(array, samples));
      }
      part.heads[0].CopyFrom(SamplesOf(whole.heads[0], samples));
      part.ForwardBackward();
      EXPECT_TRUE(AllClose(SamplesOf(whole.executor.outputs()[0], samples),
                           part.executor.outputs()[0].ToVector()));
      for (const auto& [name, array] : whole.executor.grad_dict()) {
        if (name == "op_parameters") continue;
        EXPECT_TRUE(AllClose(SamplesOf(array, samples), part.Gradient(name))) << name;
      }
      std::ranges::transform(sum, part.Gradient("op_parameters"), sum.begin(), std::plus());
    }
    EXPECT_TRUE(AllClose(whole.Gradient("op_parameters"), sum, 1e-4));
  }
}

// Two layers of ReLU units that pass on a 1, so that the output is the scaled mask.
Values MaskOf(int64_t first_sample, int64_t samples, bool is_train = true) {
  constexpr int64_t kUnits = 10;
  constexpr int64_t kWeights = kUnits * kUnits;
  const OperatorCase c{
      "RNN",
      {{"mode", "rnn_relu"}, {"state_size", StrCat(kUnits)}, {"num_layers", "2"}, {"p", "0.75"}},
      {{100, samples, kUnits}}};
  BoundSymbol bound(c.MakeSymbol(), c.Shapes());
  Values parameters(4 * kWeights + 4 * kUnits);
  for (int64_t unit = 0; unit < kUnits; ++unit) {
    parameters[2 * kWeights + unit * (kUnits + 1)] = parameters[4 * kWeights + unit] = 1;
  }
  bound.Set("op_parameters", parameters);
  bound.executor.SetRandomPosition(
      {.seed = 3, .first_sample = static_cast<uint64_t>(first_sample)});
  bound.executor.Forward(is_train);
  return bound.executor.outputs()[0].ToVector();
}

TEST(Rnn, DropsBetweenLayersByTheSamplesPlaceInTheWholeBatch) {
  const Values whole = MaskOf(0, 4);
  EXPECT_THAT(whole, testing::Each(testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::ranges::count(whole, 4.0F), 1000, 100);
  Values last_sample;
  for (size_t i = 0; i < whole.size(); ++i) {
    if (i / 10 % 4 == 3) last_sample.push_back(whole[i]);
  }
  EXPECT_EQ(MaskOf(3, 1), last_sample);
  EXPECT_NE(MaskOf(2, 1), last_sample);
  EXPECT_THAT(MaskOf(0, 1, /*is_train=*/false), testing::Each(1));
}

TEST(Rnn, InfersItsOperandsFromWhatEachKnows) {
  const auto rnn = OperatorProperty::Create("RNN");
  rnn->Init(TwoLayersWith({{"bidirectional", "true"}}));
  OperandShapes shapes{{{0, 0, 5}, {}, {4, 0, 40}, {0, 3, 0}}, {{7, 0, 0}, {}}};
  EXPECT_TRUE(rnn->InferShape(shapes));
  const int64_t parameters = 2 * 160 * (5 + 40 + 2) + 2 * 160 * (80 + 40 + 2);
  EXPECT_THAT(shapes.inputs, testing::ElementsAre(Shape{7, 3, 5}, Shape{parameters},
                                                  Shape{4, 3, 40}, Shape{4, 3, 40}));
  EXPECT_EQ(shapes.outputs[0], (Shape{7, 3, 80}));
}

TEST(Sequences, BadSettingsAndShapesAreRefusedByName) {
  const std::vector<std::pair<OperatorCase, std::string>> cases = {
      {{"RNN", TwoLayersWith({{"projection_size", "2"}}), {{2, 2, 2}}}, "projection_size"},
      {{"RNN", TwoLayersWith({{"lstm_state_clip_min", "-1"}}), {{2, 2, 2}}}, "lstm_state_clip_min"},
      {{"RNN", TwoLayersWith({{"use_sequence_length", "1"}}), {{2, 2, 2}}}, "use_sequence_length"},
      {{"RNN", TwoLayersWith({{"num_layers", "0"}}), {{2, 2, 2}}}, "num_layers is 0"},
      {{"RNN", TwoLayersWith({{"p", "2"}}), {{2, 2, 2}}}, "p is 2"},
      {{"RNN", kTwoLayers, {{2, 2}}}, "(time, batch, features)"},
      {{"RNN", kTwoLayers, {{2, 2, 2}, {5}}}, "parameters has shape (5,)"},
      {{"CausalAttention", {{"num_heads", "0"}}, {{1, 2, 6}}}, "num_heads is 0"},
      {{"CausalAttention", {{"num_heads", "4"}}, {{1, 2, 18}}}, "(1, 2, 18)"},
      {{"CausalAttention", {{"num_heads", "1"}}, {{2, 6}}}, "(batch, time, 3 * width)"},
      {{"LayerNorm", {{"axis", "2"}}, {{2, 3}}}, "axis is 2"},
      {{"dot", {}, {{2, 3}, {4, 2}}}, "(4, 2)"},
      {{"dot", {{"forward_stype", "csr"}}, {{2, 2}, {2, 2}}}, "forward_stype"},
      {{"batch_dot", {}, {{2, 2}, {2, 2}}}, "at least 3"},
      {{"batch_dot", {}, {{2, 2, 2}, {3, 2, 2}}}, "axis 0 of lhs"}};
  for (const auto& each : cases) {
    const OperatorCase& c = each.first;
    EXPECT_THAT([&] { c.MakeSymbol().InferShape(c.Shapes()); }, FailsWith("'op'", each.second))
        << c;
  }
}

}  // namespace
}  // namespace shoal::test
