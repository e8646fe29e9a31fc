#include "worker/recipe.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <sstream>

#include "engine/text.h"
#include "ops/optimizer.h"
#include "worker/click_networks.h"
#include "worker/flags.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

// What a run does where no flag says otherwise.
struct Recipe {
  int64_t batch_size = 64;
  int64_t num_epochs = 5;
  std::string optimizer = "sgd";
  double lr = 0.05;  // These two are for that optimizer.
  double wd = 0.0001;
  double wd_of_others = 0.0001;  // For any other optimizer.
  std::string lr_schedule = "constant";
  int64_t warmup_steps = 0;  // But at most a tenth of the run.
  double clip_global_norm = 0;
};

Recipe RecipeOf(const TrainOptions& options) {
  if (const ClickNetwork* network = FindClickNetwork(options.network)) {
    return {.batch_size = 256,
            .num_epochs = 3,
            .optimizer = "adagrad",
            .lr = network->lr,
            .wd = 0,
            .wd_of_others = 0};
  }
  if (!TrainsOnText(options)) return {};
  const bool lstm = options.network == "lstm";
  return {.batch_size = lstm ? 32 : 16,
          .num_epochs = 4,
          .optimizer = "adamw",
          .lr = lstm ? 0.01 : 0.003,
          .wd = 0.1,
          .lr_schedule = "cosine",
          .warmup_steps = 100,
          .clip_global_norm = 1};
}

std::string Text(double value) { return fmt::format("{}", static_cast<float>(value)); }

std::string OptimizerName(const TrainOptions& options) {
  return options.optimizer.empty() ? RecipeOf(options).optimizer : options.optimizer;
}

bool HasMomentum(const std::string& optimizer) {
  return optimizer == "sgd" || optimizer == "nag" || optimizer == "signum";
}

std::string ScheduleName(const TrainOptions& options) {
  if (!options.schedule.lr_schedule.empty()) return options.schedule.lr_schedule;
  return options.schedule.lr_step_epochs.empty() ? RecipeOf(options).lr_schedule : "step";
}

std::vector<double> ParseStepEpochs(const std::string& text) {
  std::vector<double> epochs;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    const double epoch = ParseNumber<double>(Trim(item)).value_or(0);
    RequireUsage(epoch > (epochs.empty() ? 0 : epochs.back()) && epoch <= kMaxSteps,
                 "--lr-step-epochs is '", text,
                 "'; expected rising numbers above 0, such as 30,60");
    epochs.push_back(epoch);
  }
  return epochs;
}

int64_t EpochsToSteps(double epochs, const RunLength& length) {
  const double steps =
      epochs * static_cast<double>(length.steps_per_epoch * length.updates_per_step);
  return std::llround(std::min<double>(steps, kMaxSteps));
}

int64_t WarmupSteps(const TrainOptions& options, const RunLength& length) {
  const ScheduleOptions& flags = options.schedule;
  if (flags.warmup_epochs) return EpochsToSteps(*flags.warmup_epochs, length);
  return length.updates_per_step *
         flags.warmup_steps.value_or(std::min(RecipeOf(options).warmup_steps, length.steps / 10));
}

std::string ListDrops(const ScheduleOptions& flags, const RunLength& length) {
  std::vector<int64_t> steps;
  for (const double epoch : ParseStepEpochs(flags.lr_step_epochs)) {
    // Two epochs that round to one step still lower the rate twice.
    steps.push_back(std::max(EpochsToSteps(epoch, length), steps.empty() ? 1 : steps.back() + 1));
  }
  return StrCat(Shape(steps));
}

void AddSchedule(const TrainOptions& options, const RunLength& length, Attributes& settings) {
  const ScheduleOptions& flags = options.schedule;
  const std::string name = ScheduleName(options);
  const int64_t warmup = WarmupSteps(options, length);
  if (warmup > 0) settings["warmup_steps"] = StrCat(warmup);
  if (name != "constant") settings["lr_schedule"] = name;
  if (name == "step") {
    settings["lr_steps"] = ListDrops(flags, length);
    settings["lr_factor"] = Text(flags.lr_factor.value_or(0.1));
  } else if (name != "constant") {
    // A run may end during its warm-up. A last step at the rate 0 would be wasted.
    const int64_t last =
        length.steps * length.updates_per_step + (flags.final_lr.value_or(0) == 0 ? 1 : 0);
    settings["total_steps"] = StrCat(std::max(last, warmup + 1));
    if (flags.final_lr) settings["final_lr"] = Text(*flags.final_lr);
  }
}

void AddRates(const TrainOptions& options, OptimizerSpec& spec) {
  const Recipe usual = RecipeOf(options);
  const Recipe recipe = spec.name == usual.optimizer ? usual : Recipe{.wd = usual.wd_of_others};
  // Other optimizers have default rates of their own.
  if (options.lr || spec.name == recipe.optimizer || spec.name == "nag") {
    spec.settings["lr"] = Text(options.lr.value_or(recipe.lr));
  }
  spec.settings["wd"] = Text(options.wd.value_or(recipe.wd));
  if (HasMomentum(spec.name)) spec.settings["momentum"] = Text(options.mom.value_or(0.9));
}

void AddGivenSettings(const std::vector<std::string>& given, Attributes& settings) {
  for (const std::string& setting : given) {
    const size_t equals = setting.find('=');
    RequireUsage(equals != std::string::npos, "--optimizer-setting is '", setting,
                 "'; expected NAME=VALUE, such as beta2=0.99");
    settings[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
}

void RequireRate(std::string_view flag, std::optional<double> given) {
  const double value = given.value_or(0);
  RequireUsage(value >= 0 && value <= std::numeric_limits<float>::max(), flag, " is ", value,
               "; expected a finite number, 0 or more");
}

void CheckSchedule(const TrainOptions& options) {
  const ScheduleOptions& flags = options.schedule;
  const std::string name = ScheduleName(options);
  RequireOneOf("--lr-schedule", name, {"constant", "step", "polynomial", "cosine"});
  RequireUsage((name == "step") != flags.lr_step_epochs.empty(),
               "--lr-schedule step and --lr-step-epochs go together");
  RequireUsage(!flags.lr_factor || name == "step", "--lr-factor goes with --lr-step-epochs");
  RequireUsage(flags.lr_factor.value_or(1) > 0 && flags.lr_factor.value_or(1) <= 1,
               "--lr-factor is ", flags.lr_factor.value_or(1), "; expected above 0 and at most 1");
  RequireUsage(!flags.final_lr || name == "polynomial" || name == "cosine",
               "--final-lr is only for --lr-schedule polynomial or cosine");
  RequireRate("--final-lr", flags.final_lr);
  RequireUsage(!flags.warmup_epochs || !flags.warmup_steps,
               "give --warmup-epochs or --warmup-steps, not both");
  RequireRate("--warmup-epochs", flags.warmup_epochs);
  RequireInRange("--warmup-steps", flags.warmup_steps.value_or(0), 0, kMaxSteps);
}

std::unique_ptr<Optimizer> OptimizerOfLongestRun(const TrainOptions& options) {
  const OptimizerSpec spec = OptimizerOf(options, {.steps_per_epoch = 1, .steps = kMaxSteps}, 1);
  try {
    return Optimizer::Create(spec);
  } catch (const Error& error) {
    throw UsageError(
        StrCat(options.optimizer_settings.empty() ? "" : "--optimizer-setting: ", error.what()));
  }
}

}  // namespace

int64_t BatchSizeOf(const TrainOptions& options) {
  return options.batch_size.value_or(RecipeOf(options).batch_size);
}

RunLength RunLengthOf(const TrainOptions& options, int64_t steps_per_epoch) {
  if (options.max_steps && !options.num_epochs) return {steps_per_epoch, *options.max_steps};
  const int64_t steps = options.num_epochs.value_or(RecipeOf(options).num_epochs) * steps_per_epoch;
  return {steps_per_epoch, std::min(steps, options.max_steps.value_or(steps))};
}

OptimizerSpec OptimizerOf(const TrainOptions& options, const RunLength& length,
                          double labels_per_step) {
  OptimizerSpec spec{.name = OptimizerName(options),
                     .settings = {{"rescale_grad", Text(1 / labels_per_step)}}};
  AddRates(options, spec);
  AddSchedule(options, length, spec.settings);
  const double norm = options.clip_global_norm.value_or(RecipeOf(options).clip_global_norm);
  if (norm > 0) spec.settings["clip_global_norm"] = Text(norm);
  AddGivenSettings(options.optimizer_settings, spec.settings);
  return spec;
}

std::string FindUserOfNorms(const TrainOptions& options) {
  const std::unique_ptr<Optimizer> optimizer = OptimizerOfLongestRun(options);
  if (optimizer->needs_global_norm()) return "--clip-global-norm";
  return optimizer->needs_tensor_norms() ? OptimizerName(options) : "";
}

void CheckOptimizerOptions(const TrainOptions& options) {
  const std::string name = OptimizerName(options);
  RequireOneOf("--optimizer", name, Optimizer::ListNames());
  RequireRate("--lr", options.lr);
  RequireRate("--wd", options.wd);
  RequireRate("--clip-global-norm", options.clip_global_norm);
  RequireUsage(!options.mom || HasMomentum(name), "--mom is only for sgd, nag and signum, not ",
               name);
  const double momentum = options.mom.value_or(0);
  RequireUsage(momentum >= 0 && momentum < 1, "--mom is ", momentum,
               "; expected at least 0 and less than 1");
  CheckSchedule(options);
  OptimizerOfLongestRun(options);
}

}  // namespace shoal
