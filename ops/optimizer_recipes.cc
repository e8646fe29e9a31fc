#include "ops/optimizer_recipes.h"

#include <algorithm>
#include <cmath>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

template <class T>
void DescribeFraction(Settings& settings, const char* name, T& value, const char* help) {
  settings.Optional(name, value, help);
  Require(value >= 0 && value < 1, name, " is ", value, "; expected at least 0 and less than 1");
}

template <class T>
void DescribeFinite(Settings& settings, const char* name, T& value, const char* help) {
  settings.Optional(name, value, help);
  Require(std::isfinite(value), name, " is ", value, "; expected a finite number");
}

void DescribeFromZero(Settings& settings, const char* name, float& value, const char* help) {
  DescribeFinite(settings, name, value, help);
  Require(value >= 0, name, " is ", value, "; expected a number from 0 up");
}

constexpr const char* kEpsilonHelp = "Keeps the divisor from 0.";

// Each optimizer derives from this, and adds `void Complete()`, which sets the recipe's rule.
struct CommonSettings {
  OptimizerRecipe recipe;
  float rescale_grad = 1;
  float clip_gradient = -1;

  void Describe(Settings& settings) {
    recipe.schedule.Describe(settings);
    DescribeFinite(settings, "wd", recipe.wd, "Weight decay.");
    DescribeFinite(settings, "rescale_grad", rescale_grad, "Multiplies the gradient first.");
    settings.Optional("clip_global_norm", recipe.clip_global_norm,
                      "Bounds the norm of all rescaled gradients of a push; off unless positive.");
    settings.Optional("clip_gradient", clip_gradient, "Bounds each element; off if negative.");
  }

  GradientTransform Transform() const { return {rescale_grad, BoundOrInfinity(clip_gradient)}; }
};

struct MomentumSettings : CommonSettings {
  float momentum = 0;

  void Describe(Settings& settings) {
    CommonSettings::Describe(settings);
    DescribeFraction(settings, "momentum", momentum, "The share of the last step that is kept.");
  }
};

template <class Rule>
struct SgdSettings : MomentumSettings {
  void Complete() {
    recipe.rule = momentum == 0 ? UpdateRule(SgdRule{Transform()}) : Rule{Transform(), momentum};
  }
};

struct SignumSettings : MomentumSettings {
  float wd_lh = 0;

  SignumSettings() { momentum = 0.9F; }

  void Describe(Settings& settings) {
    MomentumSettings::Describe(settings);
    DescribeFinite(settings, "wd_lh", wd_lh, "Weight decay apart from the momentum.");
  }

  void Complete() {
    recipe.rule = momentum == 0 ? UpdateRule(SignSgdRule{Transform()})
                                : SignumRule{Transform(), momentum, wd_lh};
  }
};

struct MomentSettings : CommonSettings {
  float epsilon = 1e-8F;

  MomentSettings() {
    recipe.schedule.lr = 0.001;
    recipe.beta1 = 0.9;
    recipe.beta2 = 0.999;
  }

  void Describe(Settings& settings) {
    CommonSettings::Describe(settings);
    DescribeFraction(settings, "beta1", recipe.beta1, "The decay of the mean of the gradients.");
    DescribeFraction(settings, "beta2", recipe.beta2, "The decay of the mean of their squares.");
    DescribeFromZero(settings, "epsilon", epsilon, kEpsilonHelp);
  }

  Moments MakeMoments() const {
    return {static_cast<float>(recipe.beta1), static_cast<float>(recipe.beta2), epsilon};
  }
};

struct AdamSettings : MomentSettings {
  bool bias_correction = true;

  void Describe(Settings& settings) {
    MomentSettings::Describe(settings);
    settings.Optional("bias_correction", bias_correction, "Makes up for means that start at 0.");
  }

  void Complete() {
    recipe.rule = AdamRule{Transform(), MakeMoments()};
    if (!bias_correction) recipe.beta1 = recipe.beta2 = 0;
  }
};

struct AdamWSettings : MomentSettings {
  AdamWSettings() { recipe.wd = 0.01; }
  void Complete() { recipe.rule = AdamWRule{Transform(), MakeMoments()}; }
};

struct LambSettings : MomentSettings {
  float lower_bound = -1;
  float upper_bound = -1;
  bool bias_correction = true;

  LambSettings() { epsilon = 1e-6F; }

  void Describe(Settings& settings) {
    MomentSettings::Describe(settings);
    settings.Optional("lower_bound", lower_bound, "Of a weight's norm; off if negative.");
    settings.Optional("upper_bound", upper_bound, "Of a weight's norm; off if negative.");
    settings.Optional("bias_correction", bias_correction, "Makes up for means that start at 0.");
    Require(lower_bound <= BoundOrInfinity(upper_bound), "lower_bound is ", lower_bound,
            "; expected at most upper_bound, which is ", upper_bound);
  }

  void Complete() {
    recipe.rule = MomentsRule{Transform(), MakeMoments()};
    recipe.second_rule = {MakeMoments(), std::max(lower_bound, 0.0F), BoundOrInfinity(upper_bound)};
    if (!bias_correction) recipe.beta1 = recipe.beta2 = 0;
  }
};

struct AdaGradSettings : CommonSettings {
  float eps = 1e-7F;

  void Describe(Settings& settings) {
    CommonSettings::Describe(settings);
    DescribeFromZero(settings, "eps", eps, kEpsilonHelp);
  }

  void Complete() { recipe.rule = AdaGradRule{Transform(), eps}; }
};

struct RmsPropSettings : CommonSettings {
  float gamma1 = 0.9F;
  float gamma2 = 0.9F;
  float epsilon = 1e-8F;
  bool centered = false;
  float clip_weights = -1;

  RmsPropSettings() { recipe.schedule.lr = 0.001; }

  void Describe(Settings& settings) {
    CommonSettings::Describe(settings);
    DescribeFraction(settings, "gamma1", gamma1, "The decay of the moving averages.");
    DescribeFraction(settings, "gamma2", gamma2, "The momentum, if centered.");
    DescribeFromZero(settings, "epsilon", epsilon, kEpsilonHelp);
    settings.Optional("centered", centered, "Divides by the deviation from the mean gradient.");
    settings.Optional("clip_weights", clip_weights, "Bounds each weight; off if negative.");
  }

  void Complete() {
    const float limit = BoundOrInfinity(clip_weights);
    recipe.rule = centered
                      ? UpdateRule(CenteredRmsPropRule{Transform(), gamma1, gamma2, epsilon, limit})
                      : RmsPropRule{Transform(), gamma1, epsilon, limit};
  }
};

struct AdaDeltaSettings : CommonSettings {
  float rho = 0.9F;
  float epsilon = 1e-5F;

  void Describe(Settings& settings) {
    CommonSettings::Describe(settings);
    DescribeFraction(settings, "rho", rho, "The decay of the moving averages.");
    DescribeFromZero(settings, "epsilon", epsilon, kEpsilonHelp);
  }

  void Complete() { recipe.rule = AdaDeltaRule{Transform(), rho, epsilon}; }
};

struct FtrlSettings : CommonSettings {
  float lamda1 = 0.01F;
  float beta = 1;

  FtrlSettings() { recipe.schedule.lr = 0.1; }

  void Describe(Settings& settings) {
    CommonSettings::Describe(settings);
    DescribeFromZero(settings, "lamda1", lamda1, "The strength of the L1 penalty.");
    DescribeFromZero(settings, "beta", beta, "Damps the first steps.");
  }

  void Complete() { recipe.rule = FtrlRule{Transform(), lamda1, beta}; }
};

template <class RuleSettings>
NamedRecipe Named(const char* name) {
  const auto read = [](const Attributes& given) {
    RuleSettings settings;
    Settings::Read(given, settings);
    settings.recipe.schedule.Check();
    settings.Complete();
    return settings.recipe;
  };
  return {name, read, [] { return Settings::List(RuleSettings()); }};
}

}  // namespace

const std::vector<NamedRecipe>& Recipes() {
  static const std::vector<NamedRecipe> recipes = {Named<AdaDeltaSettings>("adadelta"),
                                                   Named<AdaGradSettings>("adagrad"),
                                                   Named<AdamSettings>("adam"),
                                                   Named<AdamWSettings>("adamw"),
                                                   Named<FtrlSettings>("ftrl"),
                                                   Named<LambSettings>("lamb"),
                                                   Named<SgdSettings<NesterovRule>>("nag"),
                                                   Named<RmsPropSettings>("rmsprop"),
                                                   Named<SgdSettings<MomentumRule>>("sgd"),
                                                   Named<SignumSettings>("signum")};
  return recipes;
}

}  // namespace shoal
