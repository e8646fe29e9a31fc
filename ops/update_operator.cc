#include "ops/update_operator.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

using Names = std::vector<std::string>;

// By the alternatives of UpdateParams::rule.
const Names& StateNames(size_t rule) {
  static const std::vector<Names> names = {
      {}, {"mom"}, {"mom"}, {"mean", "var"}, {"n"}, {"n", "g", "delta"}, {"z", "n"}, {}, {"mom"}};
  return names.at(rule);
}

struct RuleDescriber {
  Settings& settings;

  void Momentum(float& momentum) const {
    settings.Optional("momentum", momentum, "The share of the last step that is kept.");
  }

  void Epsilon(float& epsilon) const {
    settings.Optional("epsilon", epsilon, "Keeps the divisor from 0.");
  }

  template <class Rule>
  void RmsProp(Rule& rule) const {
    settings.Optional("gamma1", rule.gamma1, "The decay of the moving averages.");
    Epsilon(rule.epsilon);
    settings.Optional("clip_weights", rule.weight_limit, "Bounds each weight; off if negative.");
    rule.weight_limit = BoundOrInfinity(rule.weight_limit);
  }

  void operator()(SgdRule& /*rule*/) const { settings.Ignored({"lazy_update"}); }
  void operator()(SignSgdRule& /*rule*/) const {}
  void operator()(NesterovRule& rule) const { Momentum(rule.momentum); }
  void operator()(RmsPropRule& rule) const { RmsProp(rule); }

  void operator()(MomentumRule& rule) const {
    Momentum(rule.momentum);
    settings.Ignored({"lazy_update"});
  }

  void operator()(AdamRule& rule) const {
    settings.Optional("beta1", rule.moments.beta1, "The decay of mean.");
    settings.Optional("beta2", rule.moments.beta2, "The decay of var.");
    Epsilon(rule.moments.epsilon);
    settings.Ignored({"lazy_update"});
  }

  void operator()(CenteredRmsPropRule& rule) const {
    RmsProp(rule);
    settings.Optional("gamma2", rule.gamma2, "The share of the last step that is kept.");
  }

  void operator()(FtrlRule& rule) const {
    settings.Optional("lamda1", rule.lambda, "The strength of the L1 penalty.");
    settings.Optional("beta", rule.beta, "Damps the first steps.");
  }

  void operator()(SignumRule& rule) const {
    Momentum(rule.momentum);
    settings.Optional("wd_lh", rule.decoupled_wd, "Weight decay apart from the momentum.");
  }
};

class UpdateProperty final : public BuiltinProperty<UpdateParams> {
 public:
  Names ListArguments() const override { return {"weight", "grad"}; }
  Names ListAuxiliaryStates() const override { return StateNames(params().rule.index()); }

  bool InferShape(OperandShapes& shapes) const override {
    const Names states = ListAuxiliaryStates();
    Shape& weight = shapes.inputs[0];
    UnifyShapes("grad", weight, shapes.inputs[1]);
    for (size_t s = 0; s < states.size(); ++s) UnifyShapes(states[s], weight, shapes.aux_states[s]);
    UnifyShapes("output", weight, shapes.outputs[0]);
    shapes.inputs[1] = weight;
    for (Shape& state : shapes.aux_states) state = weight;
    return AllKnown(shapes);
  }

  BackwardDependency DeclareBackwardDependency() const override { return {.output_grads = {0}}; }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{0, 0}}; }
};

}  // namespace

void UpdateParams::Describe(Settings& settings) {
  settings.Required("lr", rates.lr, "The learning rate.");
  settings.Optional("wd", rates.wd, "Weight decay.");
  settings.Optional("rescale_grad", rescale_grad, "Multiplies the gradient first.");
  settings.Optional("clip_gradient", clip_gradient, "Bounds each element; off if negative.");
  std::visit(RuleDescriber{settings}, rule);
  const GradientTransform transform{rescale_grad, BoundOrInfinity(clip_gradient)};
  std::visit([&](auto& chosen) { chosen.transform = transform; }, rule);
}

void FailUpdateGradient() { Fail("an optimizer's update has no gradient"); }

void RegisterUpdate(Registry& registry) {
  const auto add = [&registry](const char* name, const char* help, const auto& rule) {
    registry.Add<UpdateProperty>({name}, help, {.rule = rule});
  };
  add("sgd_update", "The weight after a step of gradient descent.", SgdRule{});
  add("sgd_mom_update", "The weight after a step with momentum.", MomentumRule{});
  add("nag_mom_update", "The weight after a step with Nesterov's momentum.",
      NesterovRule{.decays_new_weight = false});
  add("adam_update", "The weight after a step of Adam. The caller corrects lr for the bias.",
      AdamRule{.moments = {.beta1 = 0.9F, .beta2 = 0.999F, .epsilon = 1e-8F}});
  add("rmsprop_update", "The weight after a step of RMSProp.",
      RmsPropRule{.gamma1 = 0.95F, .epsilon = 1e-8F, .weight_limit = -1});
  add("rmspropalex_update", "The weight after a step of centered RMSProp with momentum.",
      CenteredRmsPropRule{.gamma1 = 0.95F, .gamma2 = 0.9F, .epsilon = 1e-8F, .weight_limit = -1});
  add("ftrl_update", "The weight after a step of FTRL.", FtrlRule{.lambda = 0.01F, .beta = 1});
  add("signsgd_update", "The weight after a step by the gradient's sign.", SignSgdRule{});
  add("signum_update", "The weight after a step by the momentum's sign.", SignumRule{});
}

}  // namespace shoal
