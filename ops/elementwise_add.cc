#include "ops/elementwise_add.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class ElementwiseAddProperty final : public BuiltinProperty<ElementwiseAddParams> {
 public:
  std::vector<std::string> ListArguments() const override { return {"lhs", "rhs"}; }

  bool InferShape(OperandShapes& shapes) const override {
    UnifyShapes("rhs", shapes.inputs[0], shapes.inputs[1]);
    UnifyShapes("output", shapes.inputs[0], shapes.outputs[0]);
    shapes.inputs[1] = shapes.inputs[0];
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    const int lead = choice.offered[0] == choice.inputs[0] ? 1 : 0;
    FollowOffer(choice, lead, {0, 1}, {0});
  }

  BackwardDependency DeclareBackwardDependency() const override { return {.output_grads = {0}}; }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{0, 0}, {1, 0}}; }
  std::vector<InplacePair> BackwardInplaceOption() const override { return {{0, 0}, {0, 1}}; }
};

}  // namespace

void RegisterElementwiseAdd(Registry& registry) {
  registry.Add<ElementwiseAddProperty>({"elemwise_add", "_Plus", "_plus", "_add"},
                                       "lhs + rhs, of one shape.");
}

}  // namespace shoal
