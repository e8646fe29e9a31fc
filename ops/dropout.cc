#include "ops/dropout.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

class DropoutProperty final : public BuiltinProperty<DropoutParams> {
 public:
  std::vector<std::string> ListOutputs() const override { return {"output", "mask"}; }
  int NumVisibleOutputs() const override { return 1; }

  bool InferShape(OperandShapes& shapes) const override {
    UnifyShapes("output", shapes.inputs[0], shapes.outputs[0]);
    Shape mask = shapes.inputs[0];
    if (mask.ndim() == 0) return false;
    Require(mask.ndim() <= DropoutMask::kMostAxes, "data has shape ", mask, "; at most ",
            DropoutMask::kMostAxes, " axes are supported");
    for (const int64_t axis : params().axes.dims()) mask[ResolveAxis("axes", axis, mask)] = 1;
    AssignShape("mask", shapes.outputs[1], mask);
    return AllKnown(shapes);
  }

  bool InferType(OperandTypes& types) const override {
    types.outputs[1] = DType::kUint8;
    return UnifyTypes({&types.inputs[0], &types.outputs[0]});
  }

  // The layout stays the declared one, so that every device draws the same mask.
  void ChooseFormats(FormatChoice& choice) const override {
    choice.inputs[0].dtype = choice.outputs[0].dtype = choice.offered[0].dtype;
  }

  std::vector<Resource> ForwardResource() const override { return {Resource::kRandom}; }
  BackwardDependency DeclareBackwardDependency() const override {
    return {.output_grads = {0}, .outputs = {1}};
  }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{0, 0}}; }
  std::vector<InplacePair> BackwardInplaceOption() const override { return {{0, 0}}; }

 private:
  void Complete(DropoutParams& given) const override {
    Require(given.p >= 0 && given.p <= 1, "p is ", given.p, "; expected 0 to 1");
  }
};

}  // namespace

DropoutMask::DropoutMask(const DropoutParams& params, const OperatorSetup& setup) : p(params.p) {
  const Shape& data = setup.inputs[0].shape;
  const Shape& mask = setup.outputs[1].shape;
  shared = mask != data;
  rows_are_samples = true;
  for (const int64_t axis : params.axes.dims()) {
    if (ResolveAxis("axes", axis, data) == 0) rows_are_samples = false;
  }
  rows = mask[0];
  row_size = mask.size() / rows;
  blocks_per_row = (row_size + 3) / 4;
  ndim = data.ndim();
  for (int axis = 0; axis < ndim; ++axis) {
    extents[axis] = data[axis];
    mask_strides[axis] = mask[axis] == 1 ? 0 : mask.Product(axis + 1, ndim);
  }
}

void RegisterDropout(Registry& registry) {
  registry.Add<DropoutProperty>({"Dropout"}, "Zeroes elements at random, and scales up the rest.");
}

}  // namespace shoal
