#include "ops/embedding_bag.h"

#include "ops/index.h"
#include "ops/simple_property.h"

namespace shoal {
namespace {

using enum EmbeddingBagPlan::Operand;

class EmbeddingBag final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Choice("mode", plan_.mode, {"sum", "mean"},
                    "A mean divides by the number of indices in the bag.");
    settings.Optional("use_scales", plan_.scaled,
                      "Takes a fourth input, with a factor for each index.");
    settings.Optional("input_dim", rows_, "The number of rows; 0 takes the weight's.");
    settings.Optional("output_dim", width_, "The size of a row; 0 takes the weight's.");
  }

  void Complete() override {
    Require(rows_ >= 0 && width_ >= 0, "input_dim is ", rows_, " and output_dim ", width_,
            "; expected 0 or more");
    traits_ = {.arguments = {"data", "offsets", "weight"},
               .needs = {.output_grads = {0}, .inputs = {kIndices, kOffsets}},
               .inputs_of_any_type = {kIndices, kOffsets}};
    if (!plan_.scaled) return;
    traits_.arguments.emplace_back("scales");
    traits_.needs.inputs = {kIndices, kOffsets, kWeight, kScales};
  }

  void InferPartly(OperandShapes& shapes) const override {
    AssignShape("weight", shapes.inputs[kWeight], {rows_, width_});
    if (plan_.scaled) AssignShape("scales", shapes.inputs[kScales], shapes.inputs[kIndices]);
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    const Shape& offsets = inputs[kOffsets];
    Require(offsets.ndim() == 1 && offsets[0] >= 2, "offsets has shape ", offsets,
            "; expected a vector with the start of each bag, and then the end of the last");
    return {{offsets[0] - 1, inputs[kWeight][1]}};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    RequireExactIndices("data", setup.inputs[kIndices].dtype, setup.inputs[kWeight].shape[0]);
    RequireExactIndices("offsets", setup.inputs[kOffsets].dtype,
                        setup.inputs[kIndices].shape.size());
    return KernelFor(plan_, setup);
  }

  EmbeddingBagPlan plan_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
};

}  // namespace

void RegisterEmbeddingBag(Registry& registry) {
  Define<EmbeddingBag>(registry, {"EmbeddingBag"},
                       "Pools the weight's rows for each bag of indices. Bag i runs from "
                       "offsets[i] to offsets[i + 1], and an index out of range adds nothing. "
                       "MXNet has no such operator.");
}

}  // namespace shoal
