#include "ops/activation.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class ActivationProperty final : public BuiltinProperty<ActivationParams> {
 public:
  bool InferShape(OperandShapes& shapes) const override {
    UnifyShapes("output", shapes.inputs[0], shapes.outputs[0]);
    return AllKnown(shapes);
  }
  void ChooseFormats(FormatChoice& choice) const override { FollowOffer(choice, 0, {0}, {0}); }
  BackwardDependency DeclareBackwardDependency() const override {
    return {.output_grads = {0}, .outputs = {0}};
  }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{0, 0}}; }
  std::vector<InplacePair> BackwardInplaceOption() const override { return {{0, 0}}; }
};

}  // namespace

void RegisterActivation(Registry& registry) {
  registry.Add<ActivationProperty>({"Activation"}, "A function of each element.");
}

}  // namespace shoal
