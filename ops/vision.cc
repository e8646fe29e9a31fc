#include "ops/vision.h"

#include <algorithm>
#include <array>

#include "ops/simple_property.h"
#include "ops/window.h"

namespace shoal {
namespace {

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
  DefineEnlarging(registry);
  Define<Resize>(registry, {"_contrib_BilinearResize2D"},
                 "Resizes images by bilinear interpolation.");
  Define<SpatialTransformer>(registry, {"SpatialTransformer"},
                             "Warps each image by its own affine map.");
  Define<Suppression>(registry, {"_contrib_box_nms", "_contrib_box_non_maximum_suppression"},
                      "The boxes that no better one overlaps, best first, and then rows of -1.");
}

}  // namespace shoal
