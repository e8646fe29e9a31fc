#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/gpu.h"
#include "support/operator_case.h"

namespace shoal::test {
namespace {

using GpuOperators = NeedsGpus<>;

OperatorCase Rnn(const char* mode, const Shape& data, Attributes settings = {}) {
  settings.insert({{"mode", mode}, {"state_size", "5"}, {"num_layers", "2"}});
  return {"RNN", settings, {data}};
}

// Larger than the shared cases, so that they fill tiles and packs or just fail to.
std::vector<OperatorCase> Cases() {
  return {
      {"CausalAttention", {{"num_heads", "2"}}, {{2, 70, 3 * 2 * 16}}},
      {"CausalAttention", {{"num_heads", "3"}}, {{1, 32, 3 * 3 * 5}}},
      {"CausalAttention", {{"num_heads", "1"}}, {{1, 33, 3 * 131}}},
      {"CausalAttention", {{"num_heads", "1"}}, {{2, 1, 3 * 8}}},
      {"LayerNorm", {}, {{3, 7, 296}}},
      {"LayerNorm", {{"output_mean_var", "true"}}, {{70, 33}}},
      {"LayerNorm", {{"axis", "0"}}, {{40, 8}}},
      {"dot", {{"transpose_b", "true"}}, {{17, 24}, {40, 24}}},
      {"batch_dot", {{"transpose_a", "true"}}, {{3, 7, 5}, {3, 7, 9}}},
      Rnn("lstm", {4, 3, 7}, {{"bidirectional", "true"}, {"state_outputs", "true"}, {"p", "0.25"}}),
      Rnn("lstm", {3, 2, 60}),
      Rnn("gru", {4, 3, 7}, {{"num_layers", "4"}, {"state_outputs", "true"}}),
      Rnn("rnn_tanh", {2, 3, 16})};
}

TEST_F(GpuOperators, SequenceKernelsAgreeWithTheCpu) {
  for (const OperatorCase& c : Cases()) {
    SCOPED_TRACE(c);
    BoundSymbol cpu(c.MakeSymbol(), c.Shapes());
    BoundSymbol gpu(c.MakeSymbol(), c.Shapes(), {.ctx = Context::Gpu()});
    // The second pass is captured.
    for (const bool is_train : {true, true, false}) {
      cpu.ForwardBackward(is_train);
      gpu.ForwardBackward(is_train);
      ExpectSameResults(gpu, cpu, 1e-4);
    }
  }
}

double Norm(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

void ExpectCloseInNorm(const Symbol& symbol, const ShapeMap& shapes, const BindOptions& options) {
  BoundSymbol cpu(symbol, shapes);
  BoundSymbol gpu(symbol, shapes, options);
  EXPECT_THAT(gpu.executor.DebugStr(), testing::HasSubstr(StrCat(" ", options.compute_type)));
  cpu.ForwardBackward();
  gpu.ForwardBackward();
  const double tolerance = options.compute_type == DType::kBfloat16 ? 0.02 : 0.003;
  auto results = gpu.Results();
  for (const auto& [name, expected] : cpu.Results()) {
    Values& error = results.at(name);
    std::ranges::transform(error, expected, error.begin(), std::minus());
    EXPECT_LE(Norm(error), tolerance * Norm(expected)) << name;
  }
}

TEST_F(GpuOperators, SixteenBitSequenceKernelsAgreeWithTheCpuToTheirPrecision) {
  for (const DType dtype : {DType::kBfloat16, DType::kFloat16}) {
    for (const OperatorCase& c : Cases()) {
      SCOPED_TRACE(StrCat(c, " in ", dtype));
      Symbol symbol = c.MakeSymbol();
      if (c.type == "LayerNorm") {
        // It works in the type that it is given.
        const Symbol dense = Symbol::Apply("FullyConnected", "dense", {Symbol::Variable("in0")},
                                           {{"num_hidden", StrCat(c.inputs[0].dims().back())},
                                            {"flatten", "false"},
                                            {"no_bias", "true"}});
        symbol = Symbol::Apply(c.type, "op", {dense}, c.settings);
      }
      ExpectCloseInNorm(symbol, c.Shapes(), {.ctx = Context::Gpu(), .compute_type = dtype});
    }
    const OperatorCase attention = Cases()[0];
    ExpectCloseInNorm(attention.MakeSymbol(), attention.Shapes(),
                      {.ctx = Context::Gpu(), .compute_type = dtype, .deterministic = true});
  }
}

}  // namespace
}  // namespace shoal::test
