#include "ops/vision.h"

#include <algorithm>
#include <array>

#include "ops/simple_property.h"
#include "ops/view.h"
#include "ops/window.h"

namespace shoal {
namespace {

void RequireImages(const char* name, const Shape& shape) {
  Require(shape.ndim() == 4, name, " has shape ", shape, "; expected (N, C, H, W)");
}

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
    Require(filters > 0 && groups > 0 && filters % groups == 0, "num_filter is ", filters,
            " and num_group ", groups,
            "; both must be positive, and num_filter a multiple of num_group");
  }

  Shape WeightFor(const Shape& data) const {
    Require(data.ndim() == kernel.ndim() + 2, "data has shape ", data, " but kernel ", kernel,
            " needs ", kernel.ndim() + 2, " axes: batch, channels, then space");
    Require(data[1] % groups == 0, "data has ", data[1], " channels, which ", groups,
            " groups cannot share; check num_group");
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

class Resize final : public SimpleProperty {
  enum class Mode { kSize, kOddScale, kLike, kEvenDown, kEvenUp, kOddDown, kOddUp };

  void Describe(Settings& settings) override {
    settings.Choice(
        "mode", mode_,
        {"size", "odd_scale", "like", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"},
        "Where the size comes from; like takes a second input's.");
    settings.Optional("height", sizes_[0], "The new height.");
    settings.Optional("width", sizes_[1], "The new width.");
    settings.Optional("scale_height", scales_[0], "Multiplies the height instead.");
    settings.Optional("scale_width", scales_[1], "Multiplies the width instead.");
    settings.Optional("align_corners", aligns_corners_, "Matches the corner pixels' centres.");
  }

  void Complete() override {
    if (mode_ == Mode::kLike) traits_ = {.arguments = {"data", "like"}, .inputs_of_any_type = {1}};
    Require(mode_ != Mode::kOddScale || (scales_[0] && scales_[1]),
            "the mode odd_scale needs scale_height and scale_width");
  }

  int64_t Extent(int64_t old, int side) const {
    const auto scaled = [&](int64_t extent) {
      return static_cast<int64_t>(
          std::clamp(static_cast<float>(extent) * scales_[side].value_or(1), 0.0F, 0x1p56F));
    };
    if (mode_ == Mode::kSize) return scales_[side] ? scaled(old) : sizes_[side];
    if (mode_ == Mode::kOddScale) return old % 2 == 0 ? scaled(old) : scaled(old - 1) + 1;
    const bool fits = (old % 2 == 1) == (mode_ >= Mode::kOddDown);
    return fits ? old : old + (mode_ == Mode::kEvenUp || mode_ == Mode::kOddUp ? 1 : -1);
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    for (const Shape& input : inputs) RequireImages("an input", input);
    Shape output = inputs[0];
    for (const int axis : {2, 3}) {
      output[axis] = mode_ == Mode::kLike ? inputs[1][axis] : Extent(inputs[0][axis], axis - 2);
    }
    Require(output.known(), "data of shape ", inputs[0], " would get the shape ", output);
    return {output};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(ResizePlan{aligns_corners_}, setup);
  }

  Mode mode_ = Mode::kSize;
  std::array<int64_t, 2> sizes_ = {1, 1};
  std::array<std::optional<float>, 2> scales_;
  bool aligns_corners_ = true;
};

class SpatialTransformer final : public SimpleProperty {
  enum class Only { kOne };

  void Describe(Settings& settings) override {
    settings.Required("target_shape", target_, "The output's height and width.");
    settings.Choice("transform_type", only_, {"affine"},
                    "loc holds a 2 by 3 matrix for each image.");
    settings.Choice("sampler_type", only_, {"bilinear"}, "Pixels outside the image are 0.");
    settings.Ignored({"cudnn_off"});
  }

  void Complete() override {
    Require(target_.ndim() == 2 && target_[0] > 1 && target_[1] > 1, "target_shape is ", target_,
            "; expected two extents above 1");
    traits_ = {.arguments = {"data", "loc"}, .needs = {{0}, {0, 1}}};
  }

  void InferPartly(OperandShapes& shapes) const override {
    if (shapes.inputs[0].ndim() > 0) AssignShape("loc", shapes.inputs[1], {shapes.inputs[0][0], 6});
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    RequireImages("data", inputs[0]);
    return {{inputs[0][0], inputs[0][1], target_[0], target_[1]}};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(WarpPlan{}, setup);
  }

  Shape target_;
  Only only_ = Only::kOne;
};

class Suppression final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Optional("overlap_thresh", plan_.overlap_threshold,
                      "A box that overlaps a better one by more is dropped.");
    settings.Optional("valid_thresh", plan_.score_threshold,
                      "So is one whose score is no greater.");
    settings.Optional("topk", plan_.most,
                      "Only this many of the best are looked at; all if negative.");
    settings.Optional("coord_start", plan_.coordinates, "The first of a row's four coordinates.");
    settings.Optional("score_index", plan_.score, "The place of its score.");
    settings.Optional("id_index", plan_.id, "The place of its class; none if negative.");
    settings.Optional("background_id", plan_.background, "A class that is dropped.");
    settings.Optional("force_suppress", plan_.across_classes,
                      "Compares boxes of different classes too.");
    settings.Choice("in_format", plan_.in, {"corner", "center"},
                    "Two corners, or the centre and the size.");
    settings.Choice("out_format", plan_.out, {"corner", "center"}, "Likewise.");
  }

  void Complete() override {
    traits_ = {.needs = {.output_grads = {0}, .outputs = {1}}, .same_shape = {0}};
    AddHiddenOutput("rows", DType::kInt64);
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    const int64_t width = inputs[0].dims().back();
    Require(inputs[0].ndim() >= 2 && plan_.coordinates >= 0 && plan_.coordinates <= width - 4 &&
                plan_.score >= 0 && plan_.score < width && plan_.id < width,
            "data has shape ", inputs[0], "; expected rows of boxes that hold coord_start ",
            plan_.coordinates, " and three more, score_index ", plan_.score, " and id_index ",
            plan_.id);
    return {inputs[0], {inputs[0].size() / width}};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  SuppressionPlan plan_;
};

}  // namespace

void RegisterVision(Registry& registry) {
  Define<Deconvolution>(registry, {"Deconvolution"}, "The transpose of a convolution.");
  Define<UpSampling>(registry, {"UpSampling"}, "Enlarges images by a whole factor.");
  Define<Resize>(registry, {"_contrib_BilinearResize2D"},
                 "Resizes images by bilinear interpolation.");
  Define<SpatialTransformer>(registry, {"SpatialTransformer"},
                             "Warps each image by its own affine map.");
  Define<Suppression>(registry, {"_contrib_box_nms", "_contrib_box_non_maximum_suppression"},
                      "The boxes that no better one overlaps, best first, and then rows of -1.");
}

}  // namespace shoal
