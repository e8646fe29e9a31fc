#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/optimizer_schedule.h"
#include "ops/update_rules.h"

namespace shoal {

// What an optimizer's name and settings come to.
struct OptimizerRecipe {
  Schedule schedule;
  double wd = 0;
  double clip_global_norm = 0;  // Off unless positive.
  UpdateRule rule;
  std::optional<TrustRule> second_rule;
  // The decays of the moments whose bias is corrected; 0 corrects nothing.
  double beta1 = 0;
  double beta2 = 0;
};

struct NamedRecipe {
  const char* name;
  OptimizerRecipe (*read)(const Attributes& settings);
  std::vector<SettingInfo> (*list_settings)();
};

// In alphabetical order.
const std::vector<NamedRecipe>& Recipes();

}  // namespace shoal
