#include "ops/optimizer.h"

#include <glog/logging.h>

#include <cmath>
#include <utility>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "ops/optimizer_kernels.h"
#include "ops/optimizer_recipes.h"

namespace shoal {
namespace {

void Apply(const RunContext& run, const UpdateRule& rule, std::span<const WeightUpdate> updates,
           std::span<const Rates> rates, const Norms& norms) {
  if (run.ctx.is_gpu()) return ApplyRuleGpu(run, rule, updates, rates, norms);
  ApplyRuleCpu(rule, updates, rates, norms);
}

void SumSquares(const RunContext& run, const Measure& measure,
                std::span<const WeightUpdate> updates, std::span<const Rates> rates,
                Squares* scratch, double* total) {
  if (run.ctx.is_gpu()) return MeasureGpu(run, measure, updates, rates, scratch, total);
  MeasureCpu(measure, updates, rates, scratch, total);
}

class RecipeOptimizer final : public Optimizer {
 public:
  explicit RecipeOptimizer(OptimizerRecipe recipe) : recipe_(std::move(recipe)) {}

  int num_states() const override {
    return std::visit([](const auto& rule) { return rule.kStates; }, recipe_.rule);
  }
  double LearningRate(int64_t step) const override { return recipe_.schedule.RateAt(step); }
  bool needs_global_norm() const override { return recipe_.clip_global_norm > 0; }
  bool needs_tensor_norms() const override { return recipe_.second_rule.has_value(); }

  void BeginUpdate(const RunContext& run, std::span<const WeightUpdate> updates,
                   const double* gradient_squares, Squares* scratch) const override {
    CHECK(needs_global_norm() == (gradient_squares != nullptr));
    const std::vector<Rates> rates = RatesOf(updates);
    Apply(run, recipe_.rule, updates, rates,
          {.gradient_squares = gradient_squares, .max_norm = recipe_.clip_global_norm});
    if (!recipe_.second_rule) return;
    CHECK(scratch != nullptr);
    SumSquares(run, StepSquare{recipe_.second_rule->moments}, updates, rates, scratch, nullptr);
  }

  void FinishUpdate(const RunContext& run, std::span<const WeightUpdate> updates,
                    const Squares* tensors) const override {
    if (!recipe_.second_rule) return;
    Apply(run, *recipe_.second_rule, updates, RatesOf(updates), {.tensors = tensors});
  }

 private:
  std::vector<Rates> RatesOf(std::span<const WeightUpdate> updates) const {
    std::vector<Rates> rates;
    rates.reserve(updates.size());
    for (const WeightUpdate& update : updates) {
      const double mean_share = 1 - std::pow(recipe_.beta1, update.step);
      const double square_share = 1 - std::pow(recipe_.beta2, update.step);
      double lr = LearningRate(update.step) * update.lr_mult;
      if (std::holds_alternative<AdamRule>(recipe_.rule)) {
        lr *= std::sqrt(square_share) / mean_share;
      }
      rates.push_back({.lr = static_cast<float>(lr),
                       .wd = static_cast<float>(recipe_.wd * update.wd_mult),
                       .unbias_mean = static_cast<float>(1 / mean_share),
                       .unbias_square = static_cast<float>(1 / square_share)});
    }
    return rates;
  }

  OptimizerRecipe recipe_;
};

const NamedRecipe& FindRecipe(const std::string& name) {
  const std::string lower = ToLower(name);
  for (const NamedRecipe& recipe : Recipes()) {
    if (recipe.name == lower) return recipe;
  }
  Fail("unknown optimizer '", name, "'; ", SuggestName(name, Optimizer::ListNames()));
}

}  // namespace

std::unique_ptr<Optimizer> Optimizer::Create(const OptimizerSpec& spec) {
  const NamedRecipe& recipe = FindRecipe(spec.name);
  try {
    return std::make_unique<RecipeOptimizer>(recipe.read(spec.settings));
  } catch (const Error& error) {
    Fail("optimizer ", recipe.name, ": ", error.what());
  }
}

std::vector<SettingInfo> Optimizer::ListSettings(const std::string& name) {
  return FindRecipe(name).list_settings();
}

std::vector<std::string> Optimizer::ListNames() {
  std::vector<std::string> names;
  for (const NamedRecipe& recipe : Recipes()) names.emplace_back(recipe.name);
  return names;
}

int64_t Optimizer::ScratchSize(int64_t size) {
  return 1 + (size + kNormBlockElements - 1) / kNormBlockElements;
}

void Optimizer::MeasureGradients(const RunContext& run, std::span<const WeightUpdate> updates,
                                 Squares* scratch, double* total) {
  SumSquares(run, GradientSquare{}, updates, std::vector<Rates>(updates.size()), scratch, total);
}

}  // namespace shoal
