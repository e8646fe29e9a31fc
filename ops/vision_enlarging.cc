// Deconvolution, and UpSampling, whose bilinear form is one.
#include <utility>

#include "ops/simple_property.h"
#include "ops/view.h"
#include "ops/vision.h"
#include "ops/window.h"

namespace shoal {
namespace {

// A deconvolution's settings, and what follows from them.
struct Transposed {
  void Complete() {
    const int axes = kernel.ndim();
    Require(axes >= 1 && axes <= 3, "kernel is ", kernel, "; expected 1 to 3 axes");
    CompleteWindowSetting("kernel", kernel, axes, 1, 1);
    CompleteWindowSetting("stride", stride, axes, 1, 1);
    CompleteWindowSetting("dilate", dilate, axes, 1, 1);
    CompleteWindowSetting("pad", pad, axes, 0, 0);
    CompleteWindowSetting("adj", adj, axes, 0, 0);
    CompleteWindowSetting("target_shape", target, axes, 0, 0);
    RequireFiltersInGroups(filters, groups);
  }

  Shape WeightFor(const Shape& data) const {
    RequireAxesOfKernel(data, kernel);
    RequireChannelsInGroups(data[1], groups);
    std::vector<int64_t> dims = {data[1], filters / groups};
    dims.insert(dims.end(), kernel.dims().begin(), kernel.dims().end());
    return Shape(dims);
  }

  // The output's shape, and the padding that gives it.
  std::pair<Shape, Shape> Resolve(const Shape& data) const {
    Shape output = data;
    Shape padding = pad;
    output[1] = filters;
    for (int axis = 0; axis < kernel.ndim(); ++axis) {
      const int64_t whole =
          Shape{data[axis + 2] - 1, stride[axis]}.size() + (kernel[axis] - 1) * dilate[axis] + 1;
      int64_t extra = adj[axis];
      if (target.known()) {
        Require(target[axis] <= whole, "target_shape is ", target, ", which data of shape ", data,
                " cannot fill");
        padding[axis] = (whole - target[axis] + 1) / 2;
        extra = (whole - target[axis]) % 2;
      }
      output[axis + 2] = whole - 2 * padding[axis] + extra;
      Require(extra < stride[axis], "along axis ", axis + 2, " adj would be ", extra,
              ", but it must be less than the stride, ", stride[axis]);
      Require(output[axis + 2] > 0, "pad ", pad, " leaves nothing of data of shape ", data);
    }
    return {output, padding};
  }

  DeconvolutionPlan PlanFor(const Shape& data) const {
    return {{{"kernel", StrCat(kernel)},
             {"stride", StrCat(stride)},
             {"dilate", StrCat(dilate)},
             {"pad", StrCat(Resolve(data).second)},
             {"num_filter", StrCat(data[1])},
             {"num_group", StrCat(groups)},
             {"no_bias", "true"}}};
  }

  // As a convolution likes them.
  static void ChooseFormats(FormatChoice& choice) {
    for (TensorSpec* spec : {&choice.inputs[0], &choice.outputs[0]})
      spec->channel_block = spec->shape[1];
    if (choice.ctx.is_gpu()) choice.inputs[1].channel_block = choice.inputs[1].shape[1];
  }

  Shape kernel;
  Shape stride;
  Shape dilate;
  Shape pad;
  Shape adj;
  Shape target;
  int64_t filters = 0;
  int64_t groups = 1;
};

class Deconvolution final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Required("kernel", window_.kernel, "The window, over 1 to 3 axes.");
    settings.Optional("stride", window_.stride,
                      "The step between windows in the output; 1 if empty.");
    settings.Optional("dilate", window_.dilate, "The step between a window's taps; 1 if empty.");
    settings.Optional("pad", window_.pad, "Cut from both sides of the output; 0 if empty.");
    settings.Optional("adj", window_.adj, "Added to one side; less than the stride.");
    settings.Optional("target_shape", window_.target, "The output's size, instead of pad and adj.");
    settings.Required("num_filter", window_.filters, "The number of output channels.");
    settings.Optional("num_group", window_.groups, "Splits the channels into separate groups.");
    settings.Optional("no_bias", no_bias_, "Leaves out the bias.");
    settings.Optional("layout", layout_, "NCW, NCHW or NCDHW.");
    settings.Ignored({"workspace", "cudnn_tune", "cudnn_off"});
  }

  void Complete() override {
    window_.Complete();
    RequireChannelsFirst(layout_);
    traits_ = {.arguments = {"data", "weight"}, .needs = {{0}, {0, 1}}};
    if (!no_bias_) traits_.arguments.emplace_back("bias");
  }

  void InferPartly(OperandShapes& shapes) const override {
    if (!no_bias_) AssignShape("bias", shapes.inputs[2], {window_.filters});
    if (shapes.inputs[0].ndim() > 0)
      AssignShape("weight", shapes.inputs[1], window_.WeightFor(shapes.inputs[0]));
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {window_.Resolve(inputs[0]).first};
  }
  void ChooseFormats(FormatChoice& choice) const override { Transposed::ChooseFormats(choice); }

  Shape MultiplyAdds(const std::vector<TensorSpec>& inputs,
                     const Shape& /*output*/) const override {
    const Shape& weight = inputs[1].shape;
    return {inputs[0].shape.size(), weight.size() / weight[0]};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(window_.PlanFor(setup.inputs[0].shape), setup);
  }

  Transposed window_;
  bool no_bias_ = true;
  std::string layout_;
};

class UpSampling final : public SimpleProperty {
  enum class Type { kNearest, kBilinear };
  enum class Joining { kConcat, kSum };

  void Describe(Settings& settings) override {
    settings.Required("scale", scale_, "How many times larger the first input becomes.");
    settings.RequiredChoice(
        "sample_type", type_, {"nearest", "bilinear"},
        "bilinear is a depthwise deconvolution, whose weight is the second input.");
    settings.Optional("num_args", count_, "For nearest, the number of inputs; all get one size.");
    settings.Choice("multi_input_mode", joining_, {"concat", "sum"}, "How they are joined.");
    settings.Ignored({"num_filter", "workspace"});
  }

  void Complete() override {
    Require(scale_ >= 1 && scale_ <= 1024, "scale is ", scale_, "; expected 1 to 1024");
    if (type_ == Type::kNearest) return NumberArguments(count_);
    traits_ = {.arguments = {"data", "weight"}, .needs = {{0}, {0, 1}}};
  }

  Transposed Bilinear(const Shape& data) const {
    const int64_t kernel = 2 * scale_ - scale_ % 2;
    Transposed window{.kernel = {kernel, kernel},
                      .stride = {scale_, scale_},
                      .pad = {scale_ / 2, scale_ / 2},
                      .filters = data[1],
                      .groups = data[1]};
    window.Complete();
    return window;
  }

  ViewPlan Nearest(const Shapes& inputs) const {
    for (const Shape& input : inputs) RequireImages("an input", input);
    Shape output = {inputs[0][0], 0, inputs[0][2] * scale_, inputs[0][3] * scale_};
    const bool sums = joining_ == Joining::kSum;
    for (const Shape& input : inputs) output[1] = sums ? inputs[0][1] : output[1] + input[1];
    ViewPlan plan{{output}};
    int64_t channel = 0;
    for (const Shape& in : inputs) {
      const int64_t scale = output[2] / in[2];
      Require(in[0] == output[0] && in[2] * scale == output[2] && in[3] * scale == output[3] &&
                  (!sums || in[1] == output[1]),
              "an input of shape ", in, " cannot be scaled to its part of the output, of shape ",
              output);
      const auto index = static_cast<int>(plan.moves.size());
      plan.moves.push_back(
          {Strided(in).Repeat(4, scale).Repeat(3, scale),
           Strided({in[0], output[1], in[2], scale, in[3], scale}).Slice(1, channel, in[1]), index,
           0, sums && index > 0});
      if (!sums) channel += in[1];
    }
    return plan;
  }

  void InferPartly(OperandShapes& shapes) const override {
    const Shape& data = shapes.inputs[0];
    if (type_ == Type::kNearest || !data.known()) return;
    RequireImages("data", data);
    AssignShape("weight", shapes.inputs[1], Bilinear(data).WeightFor(data));
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    if (type_ == Type::kNearest) return Nearest(inputs).outputs;
    return {Bilinear(inputs[0]).Resolve(inputs[0]).first};
  }

  void ChooseFormats(FormatChoice& choice) const override {
    if (type_ == Type::kBilinear) Transposed::ChooseFormats(choice);
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shapes inputs = ShapesOf(setup.inputs);
    if (type_ == Type::kNearest) return KernelFor(Nearest(inputs), setup);
    return KernelFor(Bilinear(inputs[0]).PlanFor(inputs[0]), setup);
  }

  int64_t scale_ = 0;
  Type type_ = Type::kNearest;
  int64_t count_ = 1;
  Joining joining_ = Joining::kConcat;
};

}  // namespace

void DefineEnlarging(Registry& registry) {
  Define<Deconvolution>(registry, {"Deconvolution"}, "The transpose of a convolution.");
  Define<UpSampling>(registry, {"UpSampling"}, "Enlarges images by a whole factor.");
}

}  // namespace shoal
