#include "ops/normalize.h"

#include "ops/simple_property.h"

namespace shoal {
namespace {

void RequireAxes(const Shape& data, int least) {
  Require(data.ndim() >= least, "data has shape ", data, "; expected at least ", least, " axes");
}

class Softmax final : public SimpleProperty {
 public:
  Softmax(float sign, bool logarithmic) : sign_(sign), logarithmic_(logarithmic) {}

 private:
  void Describe(Settings& settings) override {
    settings.Optional("axis", axis_, "The axis that sums to 1.");
    settings.Optional("temperature", temperature_, "Divides the data first.");
    settings.Optional("use_length", has_lengths_, "Takes each line's length as a second input.");
    settings.Optional("dtype", dtype_, "Only float32.");
  }

  void Complete() override {
    Require(temperature_ != 0, "temperature is 0");
    Require(dtype_ == DType::kFloat32, "dtype is ", dtype_, "; expected float32");
    traits_ = {.needs = {.output_grads = {0}, .outputs = {0}},
               .same_shape = {0},
               .forward_inplace = true,
               .backward_inplace = true};
    if (!has_lengths_) return;
    traits_.arguments = {"data", "length"};
    traits_.inputs_of_any_type = traits_.needs.inputs = {1};
  }

  void InferPartly(OperandShapes& shapes) const override {
    std::vector<int64_t> dims = shapes.inputs[0].dims();
    if (dims.empty()) return;
    dims.erase(dims.begin() + ResolveAxis("axis", axis_, shapes.inputs[0]));
    if (has_lengths_) AssignShape("length", shapes.inputs[1], ShapeOrOne(dims));
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    const Lines lines = Lines::Along(data, ResolveAxis("axis", axis_, data));
    return KernelFor(SoftmaxPlan{lines, sign_ / temperature_, logarithmic_}, setup);
  }

  float sign_;
  bool logarithmic_;
  int64_t axis_ = -1;
  float temperature_ = 1;
  bool has_lengths_ = false;
  DType dtype_ = DType::kFloat32;
};

// The modes of SoftmaxActivation and L2Normalization.
enum class Extent { kInstance, kChannel, kSpatial };

Lines LinesOver(Extent extent, const Shape& data) {
  RequireAxes(data, extent == Extent::kInstance ? 1 : 2);
  if (extent == Extent::kChannel) return Lines::Along(data, 1);
  const int first = extent == Extent::kInstance ? 1 : 2;
  return {data.Product(0, first), data.Product(first, data.ndim())};
}

class SoftmaxActivation final : public SimpleProperty {
 public:
  SoftmaxActivation() {
    traits_ = {.needs = {.output_grads = {0}, .outputs = {0}}, .same_shape = {0}};
  }

 private:
  void Describe(Settings& settings) override {
    settings.Choice("mode", extent_, {"instance", "channel"},
                    "Over the last axis, or over axis 1.");
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    const int axis = ResolveAxis("the channels' axis", extent_ == Extent::kChannel ? 1 : -1, data);
    return KernelFor(SoftmaxPlan{Lines::Along(data, axis)}, setup);
  }

  Extent extent_ = Extent::kInstance;
};

class InstanceNorm final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Optional("eps", eps_, "Added to the variance.");
  }

  void Complete() override {
    traits_ = {
        .arguments = {"data", "gamma", "beta"}, .needs = {{0}, {0, 1}, {1, 2}}, .same_shape = {0}};
    AddHiddenOutput("mean");
    AddHiddenOutput("var");
  }

  void InferPartly(OperandShapes& shapes) const override {
    const Shape& data = shapes.inputs[0];
    if (data.ndim() == 0) return;
    RequireAxes(data, 3);
    for (const int i : {1, 2}) {
      AssignShape(traits_.arguments[i], shapes.inputs[i], {data[1]});
      shapes.outputs[i] = {data[0], data[1]};
    }
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    return KernelFor(InstanceNormPlan{LinesOver(Extent::kSpatial, data), data[1], eps_}, setup);
  }

  float eps_ = 1e-3F;
};

class L2Norm final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Optional("eps", eps_, "Added to the sum of the squares.");
    settings.Choice("mode", extent_, {"instance", "channel", "spatial"},
                    "Over a whole sample, over its channels, or over each channel's space.");
  }

  void Complete() override {
    traits_ = {.needs = {.output_grads = {0}, .outputs = {0, 1}}, .same_shape = {0}};
    AddHiddenOutput("norm");
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {inputs[0], {LinesOver(extent_, inputs[0]).count()}};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(L2NormPlan{LinesOver(extent_, setup.inputs[0].shape), eps_}, setup);
  }

  float eps_ = 1e-10F;
  Extent extent_ = Extent::kInstance;
};

class ResponseNorm final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Required("nsize", plan_.window, "The channels in a window; odd.");
    settings.Optional("alpha", plan_.alpha, "Multiplies the mean of their squares.");
    settings.Optional("beta", plan_.beta, "The power of the divisor.");
    settings.Optional("knorm", plan_.knorm, "Is added to that product.");
  }

  void Complete() override {
    Require(plan_.window > 0 && plan_.window % 2 == 1, "nsize is ", plan_.window,
            "; expected an odd number");
    traits_ = {.needs = {{0}, {0}, {0, 1}}, .same_shape = {0}};
    AddHiddenOutput("tmp_norm");
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    RequireAxes(inputs[0], 2);
    return {inputs[0], inputs[0]};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    ResponseNormPlan plan = plan_;
    plan.lines = Lines::Along(setup.inputs[0].shape, 1);
    return KernelFor(plan, setup);
  }

  ResponseNormPlan plan_;
};

}  // namespace

void RegisterNormalize(Registry& registry) {
  Define<Softmax>(registry, {"softmax"}, "exp(x), divided by its sum along an axis.", 1.0F, false);
  Define<Softmax>(registry, {"softmin"}, "The softmax of -x.", -1.0F, false);
  Define<Softmax>(registry, {"log_softmax"}, "The logarithm of softmax.", 1.0F, true);
  Define<SoftmaxActivation>(registry, {"SoftmaxActivation"}, "An older form of softmax.");
  Define<InstanceNorm>(registry, {"InstanceNorm"}, "Normalises each channel of each sample.");
  Define<L2Norm>(registry, {"L2Normalization"}, "Divides by the L2 norm.");
  Define<ResponseNorm>(registry, {"LRN"},
                       "Divides by a power of the neighbouring channels' squares.");
}

}  // namespace shoal
