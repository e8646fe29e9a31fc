#include <algorithm>

#include <shoal/ops/operator_property.h>

#include "support/bound_symbol.h"
#include "support/expect.h"
#include "support/gpu.h"
#include "support/operator_cases.h"

namespace shoal {
namespace {

using test::BoundSymbol;
using test::OperatorCase;
using test::Values;
using GpuOperators = test::NeedsGpus<>;

constexpr Context kDevice = Context::Gpu();

// The shared cases, and larger ones that fill packs, blocks and grids, or just fail to.
std::vector<OperatorCase> Cases() {
  std::vector<OperatorCase> cases = test::OperatorCases();
  const Attributes free_gamma = {{"fix_gamma", "false"}};
  const std::vector<OperatorCase> large = {
      {"Activation", {{"act_type", "relu"}}, {{301, 131}}},
      {"Activation", {{"act_type", "tanh"}}, {{64, 40}}},
      {"BatchNorm", free_gamma, {{7, 3, 41, 23}}},
      {"BatchNorm", free_gamma, {{1301, 8}}},
      {"BatchNorm", free_gamma, {{67, 296}}},
      {"BatchNorm", free_gamma, {{130, 1}}},
      {"Concat", {}, {{5, 8, 4}, {5, 4, 4}}},
      {"Dropout", {{"p", "0.3"}}, {{33, 40}}},
      {"FullyConnected", {{"num_hidden", "136"}}, {{75, 24}}},
      {"FullyConnected", {{"num_hidden", "1"}}, {{1, 1}}},
      {"Pooling", {{"global_pool", "true"}}, {{2, 3, 19, 21}}},
      {"Pooling", {{"kernel", "(2,2)"}, {"stride", "(3,3)"}}, {{2, 3, 9, 10}}},
      {"Pooling", {{"kernel", "(2,2)"}, {"pool_type", "lp"}, {"p_value", "1"}}, {{1, 2, 4, 5}}},
      {"elemwise_add", {}, {{16, 9}, {16, 9}}},
      {"SoftmaxOutput", {{"smooth_alpha", "0.1"}}, {{19, 75}}},
      {"SoftmaxOutput", {{"normalization", "batch"}, {"grad_scale", "3"}}, {{1100, 2}}},
      {"SoftmaxOutput", {{"out_grad", "true"}, {"preserve_shape", "true"}}, {{3, 4, 5}}},
      {"SoftmaxOutput",
       {{"multi_output", "1"},
        {"use_ignore", "1"},
        {"ignore_label", "0"},
        {"normalization", "valid"}},
       {{7, 3, 9, 11}}},
      {"SoftmaxOutput", {}, {{3, 5}, {3, 5}}}};
  cases.insert(cases.end(), large.begin(), large.end());
  for (const OperatorCase& c : test::LossCases()) cases.push_back(c);
  return cases;
}

void ExpectSameAsOnTheCpu(const Symbol& symbol, const ShapeMap& shapes, bool optimize,
                          OpRequest request = OpRequest::kWrite) {
  BoundSymbol cpu(symbol, shapes, {.optimize = false}, request);
  BoundSymbol gpu(symbol, shapes, {.ctx = kDevice, .optimize = optimize}, request);
  for (const bool is_train : {true, false}) {
    cpu.ForwardBackward(is_train);
    gpu.ForwardBackward(is_train);
    test::ExpectSameResults(gpu, cpu, 1e-4);
  }
}

TEST_F(GpuOperators, EachAgreesWithItsCpuKernel) {
  for (const OperatorCase& c : Cases()) {
    SCOPED_TRACE(c);
    ExpectSameAsOnTheCpu(c.MakeSymbol(), c.Shapes(), /*optimize=*/true);
    ExpectSameAsOnTheCpu(c.MakeSymbol(), c.Shapes(), /*optimize=*/false, OpRequest::kAdd);
  }
}

TEST_F(GpuOperators, NoneIsLeftOutOfTheCases) {
  std::set<std::string> covered;
  for (const OperatorCase& c : Cases())
    covered.insert(OperatorProperty::Create(c.type)->TypeString());
  for (const std::string& name : OperatorProperty::ListTypes()) {
    const std::string type = OperatorProperty::Create(name)->TypeString();
    EXPECT_TRUE(covered.contains(type) || type.starts_with("_shoal_") || type.ends_with("_update"))
        << type;
  }
}

// A convolution, whose result is channels-last and of the compute type, and then what can keep it
// so.
std::vector<Symbol> AfterAConvolution(int64_t channels) {
  const auto apply = [](const char* type, const std::vector<Symbol>& inputs,
                        const Attributes& settings = {}) {
    return Symbol::Apply(type, StrCat(type, inputs.size(), settings.size()), inputs, settings);
  };
  const Symbol x = apply("Convolution", {Symbol::Variable("data")},
                         {{"kernel", "(1,1)"}, {"num_filter", StrCat(channels)}});
  const auto relu = [&](const Symbol& y) {
    return apply("Activation", {y}, {{"act_type", "relu"}});
  };
  const auto pool = [&](const Symbol& y, const char* type) {
    return apply("Pooling", {y},
                 {{"kernel", "(3,3)"},
                  {"stride", "(2,2)"},
                  {"pad", "(1,1)"},
                  {"pool_type", type},
                  {"p_value", "2"}});
  };
  const Symbol norm = apply("BatchNorm", {x}, {{"fix_gamma", "false"}});
  return {norm,
          relu(norm),
          relu(apply("elemwise_add", {norm, x})),
          pool(x, "max"),
          pool(relu(x), "max"),
          pool(x, "avg"),
          pool(x, "lp"),
          apply("Pooling", {x}, {{"global_pool", "true"}}),
          apply("Pooling", {x}, {{"global_pool", "true"}, {"pool_type", "avg"}}),
          apply("Concat", {x, norm}),
          apply("Dropout", {apply("Activation", {x}, {{"act_type", "sigmoid"}})}),
          relu(apply("FullyConnected", {x}, {{"num_hidden", StrCat(channels)}}))};
}

TEST_F(GpuOperators, ChannelsLastAndFusedKernelsAgreeWithTheCpu) {
  for (const int64_t channels : {1, 7, 24}) {
    for (const Symbol& symbol : AfterAConvolution(channels)) {
      SCOPED_TRACE(StrCat(symbol.ListOutputs()[0], " of ", channels, " channels"));
      ExpectSameAsOnTheCpu(symbol, {{"data", {3, 5, 9, 7}}}, /*optimize=*/true);
    }
  }
}

double Norm(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

// Leaves few enough bits that the first convolution is exact in 16, so that no rounding moves an
// element across a ReLU's kink or a maximum.
void Coarsen(const BoundSymbol& bound) {
  for (const auto& [name, array] : bound.executor.arg_dict()) {
    const float steps = name.starts_with("FullyConnected") ? 128 : 4;
    Values values = array.ToVector();
    for (float& value : values) value = std::round(value * steps) / steps;
    array.CopyFrom(values);
  }
}

TEST_F(GpuOperators, SixteenBitKernelsAgreeWithTheCpuToTheirPrecision) {
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::kBfloat16, 0.02), std::pair(DType::kFloat16, 0.003)}) {
    for (const int64_t channels : {7, 24}) {
      for (const Symbol& symbol : AfterAConvolution(channels)) {
        SCOPED_TRACE(StrCat(symbol.ListOutputs()[0], " of ", channels, " channels in ", dtype));
        const ShapeMap shapes = {{"data", {3, 5, 9, 7}}};
        BoundSymbol cpu(symbol, shapes);
        BoundSymbol gpu(symbol, shapes, {.ctx = kDevice, .compute_type = dtype});
        EXPECT_THAT(gpu.executor.DebugStr(), testing::HasSubstr(StrCat(" ", dtype)));
        for (BoundSymbol* bound : {&cpu, &gpu}) {
          Coarsen(*bound);
          bound->ForwardBackward();
        }
        auto results = gpu.Results();
        for (const auto& [name, expected] : cpu.Results()) {
          Values& error = results.at(name);
          std::ranges::transform(error, expected, error.begin(), std::minus());
          // A bias before BatchNorm has a gradient of 0, and keeps only the rounding of a long sum.
          const double floor = name.ends_with("bias") ? 30 : 0;
          EXPECT_LE(Norm(error), tolerance * (Norm(expected) + floor)) << name;
        }
      }
    }
  }
}

TEST_F(GpuOperators, ALabelOutOfRangeMakesItsRowsGradientNaN) {
  const OperatorCase c{"SoftmaxOutput", {}, {{2, 2}}};
  BoundSymbol gpu(c.MakeSymbol(), c.Shapes(), {.ctx = kDevice});
  gpu.Set("op_label", {1, 2});
  gpu.ForwardBackward();
  using testing::IsNan, testing::Not;
  EXPECT_THAT(gpu.Gradient("in0"),
              testing::ElementsAre(Not(IsNan()), Not(IsNan()), IsNan(), IsNan()));
}

TEST_F(GpuOperators, ASliceAtAnOddAddressWorksOrIsRefusedByName) {
  const NDArray whole({5, 9}, kDevice);
  std::mt19937 random(1);
  const Values values = test::SpreadValues(whole.size(), random);
  whole.CopyFrom(values);
  const Symbol x = Symbol::Variable("x");
  Executor sum(Symbol::Apply("elemwise_add", "sum", {x, x}), {{{"x", whole.Slice(1, 5)}}},
               {.ctx = kDevice});
  sum.Forward(false);
  EXPECT_EQ(sum.outputs()[0].ToVector().back(), 2 * values.back());

  Executor dense(
      Symbol::Apply("FullyConnected", "dense", {x}, {{"num_hidden", "5"}, {"no_bias", "1"}}),
      {{{"x", whole.Slice(1, 5)}, {"dense_weight", whole}}}, {.ctx = kDevice});
  dense.Forward(false);
  EXPECT_THAT([&] { dense.outputs()[0].WaitToRead(); },
              test::FailsWith("FullyConnected 'dense'", "multiple of 16 bytes"));
}

}  // namespace
}  // namespace shoal
