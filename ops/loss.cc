#include "ops/loss.h"

#include "ops/simple_property.h"

namespace shoal {
namespace {

class Regression final : public SimpleProperty {
 public:
  explicit Regression(RegressionPlan::Kind kind) : plan_{kind} {
    traits_ = {.arguments = {"data", "label"},
               .needs = {.inputs = {1}, .outputs = {0}},
               .same_shape = {0},
               .forward_inplace = true};
  }

 private:
  void Describe(Settings& settings) override {
    settings.Optional("grad_scale", plan_.scale,
                      "Multiplies the gradient, which is also divided by the outputs of a sample.");
  }

  void InferPartly(OperandShapes& shapes) const override {
    const Shape& data = shapes.inputs[0];
    if (!data.known() || shapes.inputs[1].known()) return;
    shapes.inputs[1] = data.ndim() == 2 && data[1] == 1 ? Shape{data[0]} : data;
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    Require(inputs[1][0] == inputs[0][0] && inputs[1].size() == inputs[0].size(),
            "label has shape ", inputs[1], ", but data has shape ", inputs[0]);
    return {};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    return KernelFor(
        RegressionPlan{plan_.kind, plan_.scale / static_cast<float>(data.Product(1, data.ndim()))},
        setup);
  }

  RegressionPlan plan_;
};

class ConstantGradient : public SimpleProperty {
 public:
  explicit ConstantGradient(float gradient) : plan_{gradient} {
    traits_ = {.needs = {}, .same_shape = {0}, .any_layout = true, .forward_inplace = true};
  }

 protected:
  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  ConstantGradientPlan plan_;
};

class MakeLoss final : public ConstantGradient {
 public:
  MakeLoss() : ConstantGradient(1) {}

 private:
  enum class Normalization { kNull, kBatch, kValid };

  void Describe(Settings& settings) override {
    settings.Optional("grad_scale", plan_.scale, "The gradient of each element.");
    settings.Choice("normalization", normalization_, {"null", "batch", "valid"},
                    "Divides it by 1, the extents of all axes but the last, or the elements above "
                    "valid_thresh.");
    settings.Optional("valid_thresh", plan_.threshold, "For the normalization valid.");
  }

  void Complete() override {
    plan_.counts_valid = normalization_ == Normalization::kValid;
    if (plan_.counts_valid) traits_.needs.outputs = {0};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    ConstantGradientPlan plan = plan_;
    const Shape& data = setup.inputs[0].shape;
    if (normalization_ == Normalization::kBatch) {
      plan.scale /= static_cast<float>(data.Product(0, data.ndim() - 1));
    }
    return KernelFor(plan, setup);
  }

  Normalization normalization_ = Normalization::kNull;
};

}  // namespace

void RegisterLoss(Registry& registry) {
  using enum RegressionPlan::Kind;
  Define<Regression>(registry, {"LinearRegressionOutput"},
                     "The data, with the gradient of half its squared error.", kLinear);
  Define<Regression>(registry, {"LogisticRegressionOutput"},
                     "The sigmoid, with the gradient of its cross-entropy.", kLogistic);
  Define<Regression>(registry, {"MAERegressionOutput"},
                     "The data, with the gradient of its absolute error.", kAbsolute);
  Define<MakeLoss>(registry, {"MakeLoss"}, "The data, as a loss to be summed.");
  Define<ConstantGradient>(registry, {"make_loss"}, "MakeLoss without settings.", 1.0F);
  Define<ConstantGradient>(registry, {"BlockGrad", "stop_gradient"},
                           "The data, with a gradient of 0.", 0.0F);
}

}  // namespace shoal
