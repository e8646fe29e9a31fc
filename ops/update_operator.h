#pragma once

#include <cstdint>
#include <variant>

#include <shoal/ops/operator.h>

#include "ops/settings.h"
#include "ops/update_rules.h"

// One step of an optimizer as an operator: sgd_update, adam_update and their kin.

namespace shoal {

struct UpdateParams {
  // The alternative tells the operators apart, and holds the settings of its own.
  std::variant<SgdRule, MomentumRule, NesterovRule, AdamRule, RmsPropRule, CenteredRmsPropRule,
               FtrlRule, SignSgdRule, SignumRule>
      rule;
  Rates rates{};
  float rescale_grad = 1;
  float clip_gradient = -1;

  void Describe(Settings& settings);
};

// Updates element i. `output` may be `weight`.
template <class Rule>
struct UpdateElement {
  UpdateElement(const Rule& given_rule, Rates given_rates, const ForwardArgs& args)
      : rule(given_rule),
        rates(given_rates),
        weight(args.inputs[0].data()),
        gradient(args.inputs[1].data()),
        output(args.outputs[0].data()) {
    for (int s = 0; s != Rule::kStates; ++s) states[s] = args.aux_states[s].data();
  }

  SHOAL_HOST_DEVICE void operator()(int64_t i) const {
    float value = weight[i];
    float own_states[Rule::kStates + 1] = {};
    for (int s = 0; s != Rule::kStates; ++s) own_states[s] = states[s][i];
    rule(rates, gradient[i], value, own_states);
    for (int s = 0; s != Rule::kStates; ++s) states[s][i] = own_states[s];
    output[i] = value;
  }

  Rule rule;
  Rates rates;
  const float* weight;
  const float* gradient;
  float* output;
  float* states[Rule::kStates + 1] = {};
};

[[noreturn]] void FailUpdateGradient();

}  // namespace shoal
