#include "ops/softmax_output.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

// The shape with one label for each softmax.
Shape HardLabelShape(const SoftmaxOutputParams& params, const Shape& data) {
  std::vector<int64_t> dims = data.dims();
  if (params.multi_output) {
    dims.erase(dims.begin() + 1);
  } else {
    dims.resize(params.preserve_shape ? dims.size() - 1 : 1);
  }
  return Shape(dims);
}

class SoftmaxOutputProperty final : public BuiltinProperty<SoftmaxOutputParams> {
 public:
  using enum SoftmaxOutputParams::Input;

  std::vector<std::string> ListArguments() const override { return {"data", "label"}; }

  bool InferShape(OperandShapes& shapes) const override {
    Shape& data = shapes.inputs[kData];
    UnifyShapes("output", data, shapes.outputs[0]);
    if (data.ndim() == 0) return false;
    Require(data.ndim() >= 2, "data has shape ", data, "; expected (batch, classes)");
    Shape& label = shapes.inputs[kLabel];
    const Shape hard = HardLabelShape(params(), data);
    if (!label.known()) {
      AssignShape("label", label, hard);
    } else if (data.known()) {
      Require(label == data || label.size() == hard.size(), "label has shape ", label,
              ", but data of shape ", data, " needs ", hard, ", or its own shape for soft labels");
    }
    return AllKnown(shapes);
  }

  BackwardDependency DeclareBackwardDependency() const override {
    BackwardDependency needs{.inputs = {kLabel}, .outputs = {0}};
    if (params().out_grad) needs.output_grads = {0};
    return needs;
  }
  std::vector<InplacePair> ForwardInplaceOption() const override { return {{kData, 0}}; }

 private:
  void Complete(SoftmaxOutputParams& given) const override {
    Require(given.smooth_alpha >= 0 && given.smooth_alpha <= 1, "smooth_alpha is ",
            given.smooth_alpha, "; expected 0 to 1");
  }
};

}  // namespace

SoftmaxOutputGeometry::SoftmaxOutputGeometry(const SoftmaxOutputParams& settings,
                                             const OperatorSetup& setup)
    : params(settings) {
  const Shape& data = setup.inputs[SoftmaxOutputParams::kData].shape;
  soft_labels = setup.inputs[SoftmaxOutputParams::kLabel].shape == data;
  inner = params.multi_output ? data.Product(2, data.ndim()) : 1;
  outer = HardLabelShape(params, data).size() / inner;
  classes = data.size() / outer / inner;
}

void RegisterSoftmaxOutput(Registry& registry) {
  registry.Add<SoftmaxOutputProperty>(
      {"SoftmaxOutput", "Softmax"},
      "Softmax, whose gradient is that of the cross-entropy with the label.");
}

}  // namespace shoal
