#include <nlohmann/json.hpp>

#include <fstream>
#include <set>

#include <shoal/kvstore/updater.h>
#include <shoal/ops/operator_property.h>
#include <shoal/worker/initialize.h>
#include <shoal/worker/metric.h>

#include "ops/optimizer.h"
#include "oracle.h"
#include "support/bound_symbol.h"

namespace shoal::test {
namespace {

constexpr int kSteps = 6;
constexpr double kTolerance = 1e-4;

struct TrainingCase {
  std::string name;
  Attributes settings;
  ArrayMap arrays;

  const NDArray& At(const std::string& array, int step) const {
    return arrays.at(StrCat(array, step));
  }
};

class OptimizerParity : public WithMxnet {
 protected:
  // Returns the names of the cases.
  static std::set<std::string> ForCases(const std::string& group,
                                        const std::function<void(const TrainingCase&)>& check) {
    RunScript("optimizers.py", {group});
    const nlohmann::json listed = nlohmann::json::parse(std::ifstream("cases.json"));
    std::vector<TrainingCase> cases;
    for (const nlohmann::json& c : listed) {
      cases.push_back({c["name"].get<std::string>(), c["settings"].get<Attributes>()});
    }
    for (const auto& [name, array] : LoadParams("cases.params")) {
      cases.at(std::stoul(name)).arrays[name.substr(name.find('/') + 1)] = array;
    }
    std::set<std::string> names;
    for (size_t i = 0; i < cases.size(); ++i) {
      SCOPED_TRACE(StrCat("case ", i, ": ", listed[i].dump()));
      check(cases[i]);
      names.insert(cases[i].name);
    }
    EXPECT_FALSE(cases.empty());
    return names;
  }
};

TEST_F(OptimizerParity, Schedules) {
  ForCases("schedules", [](const TrainingCase& c) {
    const std::unique_ptr<Optimizer> optimizer = Optimizer::Create({c.name, c.settings});
    const Values expected = c.arrays.at("rates").ToVector();
    Values rates;
    for (int64_t step = 1; step <= std::ssize(expected); ++step) {
      rates.push_back(static_cast<float>(optimizer->LearningRate(step)));
    }
    EXPECT_TRUE(AllClose(rates, expected, 1e-7));
  });
}

TEST_F(OptimizerParity, EveryOptimizer) {
  const std::set<std::string> checked = ForCases("optimizers", [](const TrainingCase& c) {
    const NDArray& weight = c.At("weight", 0);
    const NDArray gradient(weight.shape());
    const Values multipliers = c.arrays.at("multipliers").ToVector();
    Updater updater({c.name, c.settings},
                    {{"w", weight, gradient, multipliers[0], multipliers[1]}});
    for (int step = 1; step <= kSteps; ++step) {
      c.At("gradient", step).CopyTo(gradient);
      updater.Step();
      ASSERT_TRUE(AllClose(weight.ToVector(), c.At("weight", step).ToVector(), kTolerance))
          << "step " << step;
    }
  });
  for (const std::string& name : Optimizer::ListNames()) {
    EXPECT_TRUE(checked.contains(name) || name == "adamw") << name;
  }
}

TEST_F(OptimizerParity, EveryUpdateOperator) {
  const std::set<std::string> checked = ForCases("operators", [](const TrainingCase& c) {
    Executor executor = Executor::SimpleBind(
        Symbol::Apply(c.name, "op", {}, c.settings),
        {.shapes = {{"op_weight", c.At("weight", 0).shape()}}, .request = OpRequest::kNull});
    const NDArray& weight = executor.arg_dict().at("op_weight");
    c.At("weight", 0).CopyTo(weight);
    for (int step = 1; step <= kSteps; ++step) {
      c.At("gradient", step).CopyTo(executor.arg_dict().at("op_grad"));
      executor.Forward(/*is_train=*/step % 2 == 0);
      executor.outputs()[0].CopyTo(weight);
      ASSERT_TRUE(AllClose(weight.ToVector(), c.At("weight", step).ToVector(), kTolerance))
          << "step " << step;
    }
    for (const auto& [name, state] : executor.aux_dict()) {
      EXPECT_TRUE(AllClose(state.ToVector(), c.arrays.at(name).ToVector(), kTolerance)) << name;
    }
  });
  for (const std::string& type : OperatorProperty::ListTypes()) {
    EXPECT_TRUE(checked.contains(type) || !type.ends_with("_update")) << type;
  }
}

TEST_F(OptimizerParity, MetricsAloneAndSummedOverWorkers) {
  ForCases("metrics", [](const TrainingCase& c) {
    const std::unique_ptr<Metric> alone = Metric::Create(c.name, c.settings);
    const std::unique_ptr<Metric> worker = Metric::Create(c.name, c.settings);
    std::vector<double> sums = worker->sums();
    for (int step = 1; step <= kSteps; ++step) {
      alone->Update(c.At("labels", step), c.At("predictions", step));
      worker->Reset();
      worker->Update(c.At("labels", step), c.At("predictions", step));
      std::ranges::transform(sums, worker->sums(), sums.begin(), std::plus());
    }
    const Values expected = c.arrays.at("value").ToVector();
    for (const double value : {alone->Value(), worker->ValueOf(sums)}) {
      EXPECT_TRUE(AllClose({static_cast<float>(value)}, expected, kTolerance));
    }
  });
}

Values InitializedLike(const TrainingCase& c) {
  const NDArray array(c.arrays.at("values").shape());
  Initialize("a_weight", array, {.initializer = c.name, .seed = 1});
  return array.ToVector();
}

TEST_F(OptimizerParity, FixedInitializers) {
  ForCases("fixed_initializers", [](const TrainingCase& c) {
    EXPECT_TRUE(AllClose(InitializedLike(c), c.arrays.at("values").ToVector(), 1e-7));
  });
}

// Kolmogorov and Smirnov's statistic: the largest gap between the two distribution functions.
double DistributionGap(Values a, Values b) {
  std::ranges::sort(a);
  std::ranges::sort(b);
  int64_t gap = 0;
  for (int64_t i = 0, j = 0; i < std::ssize(a); ++i) {
    while (j < std::ssize(b) && b[j] <= a[i]) ++j;
    gap = std::max(gap, std::abs(i + 1 - j));
  }
  return static_cast<double>(gap) / static_cast<double>(a.size());
}

TEST_F(OptimizerParity, RandomInitializersByDistribution) {
  ForCases("random_initializers", [](const TrainingCase& c) {
    const Values values = InitializedLike(c);
    // Samples of one distribution pass this once in 100,000 times.
    const double limit = 2.47 * std::sqrt(2.0 / static_cast<double>(values.size()));
    EXPECT_LT(DistributionGap(values, c.arrays.at("values").ToVector()), limit);
  });
}

}  // namespace
}  // namespace shoal::test
