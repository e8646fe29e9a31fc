// Views of a part of the elements.
#include <algorithm>
#include <sstream>

#include "engine/text.h"
#include "ops/view_property.h"

namespace shoal {
namespace {

using Bound = std::optional<int64_t>;

// A tuple in which None may stand.
std::vector<Bound> ParseBounds(const char* setting, std::string text) {
  const std::string given = text;
  std::erase_if(text,
                [](char c) { return std::string_view("()[]L").find(c) != std::string::npos; });
  std::vector<Bound> bounds;
  std::istringstream items{std::string(Trim(text))};
  for (std::string item; std::getline(items, item, ',');) {
    bounds.push_back(ParseNumber<int64_t>(Trim(item)));
    Require(bounds.back() || Trim(item) == "None", setting, " is '", given,
            "'; expected a tuple of whole numbers or None");
  }
  return bounds;
}

// As Python slices.
Strided SliceAxis(const Strided& view, int axis, Bound begin, Bound end, int64_t step) {
  const int64_t extent = view.extents[axis];
  Require(step != 0 && step > -INT64_MAX, "the step along axis ", axis, " is ", step);
  const int64_t least = step > 0 ? 0 : -1;
  const int64_t most = least + extent;
  const auto resolve = [&](int64_t bound) {
    return std::clamp(bound < 0 ? bound + extent : bound, least, most);
  };
  const int64_t first = begin ? resolve(*begin) : (step > 0 ? least : most);
  const int64_t stop = end ? resolve(*end) : (step > 0 ? most : least);
  const int64_t distance = step > 0 ? stop - first : first - stop;
  Require(distance > 0, "the slice from ", first, " to ", stop, " along axis ", axis, " of extent ",
          extent, " is empty");
  return view.Slice(axis, first, (distance - 1) / std::abs(step) + 1, step);
}

class Slice final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Required("begin", begin_, "For each leading axis, as in Python: a number or None.");
    settings.Required("end", end_, "Likewise, just past the last.");
    settings.Optional("step", step_, "Likewise; 1 if empty.");
  }

  void Complete() override {
    begins_ = ParseBounds("begin", begin_);
    ends_ = ParseBounds("end", end_);
    steps_ = ParseBounds("step", step_);
    if (steps_.empty()) steps_.resize(begins_.size());
    Require(ends_.size() == begins_.size() && steps_.size() == begins_.size(), "begin is ", begin_,
            ", end ", end_, " and step ", step_, "; expected as many of each");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    Require(std::ssize(begins_) <= inputs[0].ndim(), "begin is ", begin_, ", but data has shape ",
            inputs[0]);
    Strided view(inputs[0]);
    for (int axis = 0; axis < std::ssize(begins_); ++axis) {
      view = SliceAxis(view, axis, begins_[axis], ends_[axis], steps_[axis].value_or(1));
    }
    return Show(view);
  }

  std::string begin_;
  std::string end_;
  std::string step_ = "()";
  std::vector<Bound> begins_;
  std::vector<Bound> ends_;
  std::vector<Bound> steps_;
};

class SliceOneAxis final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Required("axis", axis_, "The axis.");
    settings.Required("begin", begin_, "The first index; from the end if negative.");
    settings.Optional("end", end_, "Just past the last; None is the end.");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    const int axis = ResolveAxis("axis", axis_, inputs[0]);
    Require(end_.value_or(0) <= inputs[0][axis], "end is ", end_.value_or(0), ", but axis ", axis,
            " of shape ", inputs[0], " is shorter");
    return Show(SliceAxis(Strided(inputs[0]), axis, begin_, end_, 1));
  }

  int64_t axis_ = 0;
  int64_t begin_ = 0;
  Bound end_;
};

Strided Cut(const Strided& view, int axis, int64_t begin, int64_t count) {
  Require(begin >= 0 && count > 0 && count <= view.extents[axis] - begin, "cannot take ", count,
          " elements from index ", begin, " along axis ", axis, " of extent ", view.extents[axis]);
  return view.Slice(axis, begin, count);
}

class SliceLike final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Optional("axes", axes_, "The axes to cut; all if empty.");
  }

  void Complete() override { TakeShapeFrom("data", "shape_like"); }

  ViewPlan Lower(const Shapes& inputs) const override {
    Strided view(inputs[0]);
    for (int i = 0; i < (axes_.ndim() > 0 ? axes_ : inputs[0]).ndim(); ++i) {
      const int axis = axes_.ndim() > 0 ? ResolveAxis("axes", axes_[i], inputs[0]) : i;
      view = Cut(view, axis, 0, inputs[1][ResolveAxis("an axis of shape_like", axis, inputs[1])]);
    }
    return Show(view);
  }

  Shape axes_;
};

class Crop final : public ViewProperty {
 public:
  Crop() { traits_.input_count_setting = "num_args"; }

 private:
  void Describe(Settings& settings) override {
    settings.Required("num_args", count_, "With 2, the second input gives the size.");
    settings.Optional("offset", offset_, "The top left corner.");
    settings.Optional("h_w", size_, "The size, with one input.");
    settings.Optional("center_crop", centres_, "Takes the middle, whatever the offset.");
  }

  void Complete() override {
    Require(count_ == 1 || count_ == 2, "num_args is ", count_, "; expected 1 or 2");
    Require(offset_.ndim() == 2 && size_.ndim() == 2, "offset is ", offset_, " and h_w ", size_,
            "; expected two numbers in each");
    if (count_ == 2) TakeShapeFrom("data", "crop_like");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    for (const Shape& input : inputs) {
      Require(input.ndim() == 4, "an input has shape ", input, "; expected (N, C, H, W)");
    }
    Strided view(inputs[0]);
    for (const int axis : {2, 3}) {
      const int64_t size = count_ == 2 ? inputs[1][axis] : size_[axis - 2];
      view = Cut(view, axis,
                 centres_ ? (inputs[0][axis] - std::max<int64_t>(size, 0)) / 2 : offset_[axis - 2],
                 size);
    }
    return Show(view);
  }

  int64_t count_ = 0;
  Shape offset_ = {0, 0};
  Shape size_ = {0, 0};
  bool centres_ = false;
};

class Split final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Required("num_outputs", count_, "The number of equal parts.");
    settings.Optional("axis", axis_, "The axis to split.");
    settings.Optional("squeeze_axis", squeezes_,
                      "Drops that axis, whose parts must have extent 1.");
  }

  void Complete() override {
    Require(count_ >= 1 && count_ <= 100000, "num_outputs is ", count_, "; expected 1 to 100000");
    traits_.outputs.clear();
    traits_.needs = {};
    for (int i = 0; i < count_; ++i) {
      traits_.outputs.push_back("output" + std::to_string(i));
      traits_.needs.output_grads.push_back(i);
    }
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    const int axis = ResolveAxis("axis", axis_, inputs[0]);
    const int64_t size = inputs[0][axis] / count_;
    Require(size * count_ == inputs[0][axis] && (size == 1 || !squeezes_), "axis ", axis,
            " of shape ", inputs[0], " does not split into ", count_,
            squeezes_ ? " parts of 1" : " equal parts");
    std::vector<int64_t> dims = Strided(inputs[0]).Slice(axis, 0, size).extents;
    const Strided part{Shape(dims)};
    if (squeezes_) dims.erase(dims.begin() + axis);
    ViewPlan plan{Shapes(count_, ShapeOrOne(dims))};
    for (int i = 0; i < count_; ++i) {
      plan.moves.push_back({Strided(inputs[0]).Slice(axis, i * size, size), part, 0, i});
    }
    return plan;
  }

  int64_t count_ = 0;
  int64_t axis_ = 1;
  bool squeezes_ = false;
};

}  // namespace

void DefineSlicing(Registry& registry) {
  Define<Slice>(registry, {"slice", "crop"}, "A slice along each of the leading axes.");
  Define<SliceOneAxis>(registry, {"slice_axis"}, "A slice along one axis.");
  Define<SliceLike>(registry, {"slice_like"}, "The first elements, up to another array's shape.");
  Define<Crop>(registry, {"Crop"}, "A rectangle of each image.");
  Define<Split>(registry, {"SliceChannel", "split"},
                "Cuts an axis into equal parts, one for each output.");
}

}  // namespace shoal
