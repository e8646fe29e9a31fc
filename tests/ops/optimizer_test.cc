#include "ops/optimizer.h"

#include <shoal/ops/operator_property.h>

#include "ops/sum.h"
#include "support/bound_symbol.h"
#include "support/expect.h"

namespace shoal::test {
namespace {

constexpr int64_t kSize = 20011;
constexpr int kSteps = 4;

Values GradientAt(int step) {
  std::mt19937 random(step);
  return SpreadValues(kSize, random);
}

// Trains weights that are cut into runs of `run_size`.
Values Train(const OptimizerSpec& spec, int64_t run_size) {
  const auto optimizer = Optimizer::Create(spec);
  Values weights = GradientAt(0);
  Values states(kSize * optimizer->num_states());
  for (int step = 1; step <= kSteps; ++step) {
    const Values gradient = GradientAt(step);
    std::vector<WeightUpdate> updates;
    for (int64_t at = 0; at < kSize; at += run_size) {
      updates.push_back({&weights[at], &gradient[at], states.data() + at * optimizer->num_states(),
                         std::min(run_size, kSize - at), step, 2, 0.5});
    }
    optimizer->Update({}, updates);
  }
  return weights;
}

// rule(step, gradient, weight, first state, second state) is the formula of MXNet's manual.
template <class Rule>
void ExpectRule(const OptimizerSpec& spec, const Rule& rule) {
  Values weights = GradientAt(0);
  std::vector<double> first(kSize);
  std::vector<double> second(kSize);
  for (int step = 1; step <= kSteps; ++step) {
    const Values gradient = GradientAt(step);
    for (int64_t i = 0; i < kSize; ++i) {
      weights[i] += static_cast<float>(rule(step, gradient[i], weights[i], first[i], second[i]));
    }
  }
  const Values whole = Train(spec, kSize);
  EXPECT_TRUE(AllClose(whole, weights));
  EXPECT_TRUE(Train(spec, 37) == whole) << "the bits depend on how the weights are cut";
}

TEST(Optimizer, SgdFollowsItsFormula) {
  for (const double momentum : {0.0, 0.9}) {
    ExpectRule({"sgd",
                {{"lr", "0.1"},
                 {"wd", "0.02"},
                 {"rescale_grad", "0.5"},
                 {"clip_gradient", "0.3"},
                 {"momentum", StrCat(momentum)}}},
               [=](int, double g, double w, double& m, double&) {
                 return m = momentum * m - 0.2 * (std::clamp(0.5 * g, -0.3, 0.3) + 0.01 * w);
               });
  }
}

TEST(Optimizer, AdamFollowsItsFormula) {
  ExpectRule({"adam", {{"wd", "0.02"}, {"clip_gradient", "0.8"}}},
             [](int t, double g, double w, double& m, double& v) {
               const double h = std::clamp(g + 0.01 * w, -0.8, 0.8);
               m = 0.9 * m + 0.1 * h;
               v = 0.999 * v + 0.001 * h * h;
               return -0.002 * std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t)) * m /
                      (std::sqrt(v) + 1e-8);
             });
}

TEST(Optimizer, AdamCanLeaveOutItsBiasCorrection) {
  ExpectRule({"adam", {{"bias_correction", "false"}}},
             [](int /*t*/, double g, double /*w*/, double& m, double& v) {
               m = 0.9 * m + 0.1 * g;
               v = 0.999 * v + 0.001 * g * g;
               return -0.002 * m / (std::sqrt(v) + 1e-8);
             });
}

TEST(Optimizer, BadSpecsNameTheCause) {
  EXPECT_THAT([] { Optimizer::Create({"adm", {}}); }, FailsWith("did you mean 'adam'"));
  EXPECT_THAT(
      [] {
        Optimizer::Create({"adam", {{"momentum", "0.9"}}});
      },
      FailsWith("adam", "momentum"));
  EXPECT_THAT([] { Optimizer::Create({"sgd", {{"lr", "-1"}}}); }, FailsWith("lr is -1"));
}

TEST(Optimizer, SchedulesThatDoNotFitNameTheSetting) {
  const auto with = [](const Attributes& settings) {
    return [settings] { Optimizer::Create({"adamw", settings}); };
  };
  EXPECT_THAT(with({{"lr_schedule", "cosine"}}), FailsWith("adamw", "total_steps is 0"));
  EXPECT_THAT(with({{"lr_schedule", "cosine"}, {"total_step", "9"}}),
              FailsWith("did you mean 'total_steps'"));
  EXPECT_THAT(with({{"lr_schedule", "step"}}), FailsWith("lr_steps or lr_period"));
  EXPECT_THAT(with({{"lr_schedule", "step"}, {"lr_steps", "(5, 5)"}}),
              FailsWith("(5, 5)", "rising"));
  EXPECT_THAT(with({{"warmup_steps", "-1"}}), FailsWith("warmup_steps is -1"));
  EXPECT_THAT(with({{"warmup_begin_lr", "2"}}), FailsWith("warmup_begin_lr is 2", "0.001"));
}

TEST(Optimizer, TheListedDefaultsAreTheOnesUsed) {
  for (const std::string& name : Optimizer::ListNames()) {
    OptimizerSpec spelt_out{name};
    for (const SettingInfo& info : Optimizer::ListSettings(name)) {
      spelt_out.settings[info.name] = info.default_value;
    }
    if (Optimizer::Create(spelt_out)->needs_tensor_norms()) continue;
    EXPECT_TRUE(Train(spelt_out, 37) == Train({name}, kSize)) << name;
  }
}

TEST(Optimizer, FtrlKeepsAWeightWhoseRateIsZero) {
  EXPECT_TRUE(Train({"ftrl", {{"lr", "0"}}}, kSize) == GradientAt(0));
}

TEST(UpdateOperator, MayOverwriteTheWeightAndHasNoGradient) {
  const std::unique_ptr<OperatorProperty> property = OperatorProperty::Create("sgd_mom_update");
  EXPECT_THAT([&] { property->Init({}); }, FailsWith("lr is required"));
  property->Init({{"lr", "0.5"}, {"momentum", "0.25"}});
  const TensorSpec spec{.shape = {1}};
  const std::unique_ptr<Operator> kernel =
      property->CreateOperatorEx({.inputs = {spec, spec}, .outputs = {spec}, .aux_states = {spec}});
  float weight = 10;
  float gradient = 2;
  float momentum = -8;
  const std::vector<Tensor> inputs = {{&weight, &spec}, {&gradient, &spec}};
  const std::vector<Tensor> states = {{&momentum, &spec}};
  kernel->Forward({}, {inputs, std::span(inputs).first(1), states});
  EXPECT_EQ(momentum, -3);
  EXPECT_EQ(weight, 7);
  EXPECT_THAT([&] { kernel->Backward({}, {}); }, FailsWith("no gradient"));
}

TEST(SumInOrder, AddsFromTheLeft) {
  const float large = 1e8;
  const float one = 1;
  const float cancel = -1e8;
  float total = 0;
  SumInOrder({}, DType::kFloat32, 1, std::vector<const void*>{&large, &cancel, &one}, &total);
  EXPECT_EQ(total, 1);
  SumInOrder({}, DType::kFloat32, 1, std::vector<const void*>{&large, &one, &cancel}, &total);
  EXPECT_EQ(total, 0);
}

}  // namespace
}  // namespace shoal::test
