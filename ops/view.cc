// Views that reorder or repeat all the elements.
#include <algorithm>
#include <numeric>

#include "ops/view_property.h"

namespace shoal {
namespace {

std::vector<int64_t> AllAxes(const Shape& shape) {
  std::vector<int64_t> axes(shape.ndim());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

class Transpose final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Optional("axes", axes_,
                      "The input's axis for each of the output's; reversed if empty.");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    const std::vector<int64_t> all = AllAxes(inputs[0]);
    std::vector<int64_t> order = axes_.dims();
    if (order.empty()) order.assign(all.rbegin(), all.rend());
    for (int64_t& axis : order) axis = ResolveAxis("axes", axis, inputs[0]);
    Require(std::ranges::is_permutation(order, all), "axes is ", axes_,
            "; expected each axis of shape ", inputs[0], " once");
    return Show(Strided(inputs[0]).Permute(order));
  }

  Shape axes_;
};

class SwapAxes final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Optional("dim1", first_, "One axis.");
    settings.Optional("dim2", second_, "The other.");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    std::vector<int64_t> order = AllAxes(inputs[0]);
    std::swap(order[ResolveAxis("dim1", first_, inputs[0])],
              order[ResolveAxis("dim2", second_, inputs[0])]);
    return Show(Strided(inputs[0]).Permute(order));
  }

  int64_t first_ = 0;
  int64_t second_ = 0;
};

class Reverse final : public ViewProperty {
  void Describe(Settings& settings) override { settings.Required("axis", axes_, "The axes."); }

  ViewPlan Lower(const Shapes& inputs) const override {
    Strided view(inputs[0]);
    for (const int64_t given : axes_.dims()) {
      const int axis = ResolveAxis("axis", given, inputs[0]);
      view = view.Slice(axis, inputs[0][axis] - 1, inputs[0][axis], -1);
    }
    return Show(view);
  }

  Shape axes_;
};

class Tile final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Required("reps", counts_, "The copies along each of the last axes.");
  }

  void Complete() override {
    Require(counts_.ndim() == 0 || counts_.known(), "reps is ", counts_,
            "; each must be at least 1");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    std::vector<int64_t> dims = inputs[0].dims();
    while (std::ssize(dims) < counts_.ndim()) dims.insert(dims.begin(), 1);
    Shape output(dims);
    Strided view(output);
    for (int i = counts_.ndim(), axis = output.ndim(); i-- > 0;) {
      view = view.Repeat(--axis, counts_[i]);
      output[axis] = Shape{output[axis], counts_[i]}.size();
    }
    output.size();  // Throws if there are too many elements.
    return Show(view, output);
  }

  Shape counts_;
};

class Repeat final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Required("repeats", count_, "The copies of each element.");
    settings.Optional("axis", axis_, "None flattens the data first.");
  }

  void Complete() override { Require(count_ > 0, "repeats is ", count_, "; expected at least 1"); }

  ViewPlan Lower(const Shapes& inputs) const override {
    Shape shape = axis_ ? inputs[0] : Shape{inputs[0].size()};
    const int axis = ResolveAxis("axis", axis_.value_or(0), shape);
    const Strided view = Strided(shape).Repeat(axis + 1, count_);
    Shape(view.extents).size();  // Throws if there are too many elements.
    shape[axis] *= count_;
    return Show(view, shape);
  }

  int64_t count_ = 0;
  std::optional<int64_t> axis_;
};

ViewPlan::Move Broadcasting(const Shape& data, const Shape& target) {
  target.size();  // Throws for a negative extent.
  return {Strided(data).Broadcast(target), Strided(target)};
}

class BroadcastTo final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Optional("shape", shape_, "The new shape; 0 keeps an extent.");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    Require(shape_.ndim() == inputs[0].ndim(), "shape is ", shape_, ", but data has shape ",
            inputs[0]);
    Shape target = shape_;
    for (int axis = 0; axis < target.ndim(); ++axis) {
      if (target[axis] == 0) target[axis] = inputs[0][axis];
    }
    return {{target}, {Broadcasting(inputs[0], target)}};
  }

  Shape shape_;
};

class BroadcastAxes final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Optional("axis", axes_, "Axes of extent 1.");
    settings.Optional("size", sizes_, "Their new extents.");
  }

  void Complete() override {
    Require(axes_.ndim() == sizes_.ndim() && (sizes_.ndim() == 0 || sizes_.known()), "axis is ",
            axes_, " and size ", sizes_, "; expected a size from 1 up for each axis");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    Shape target = inputs[0];
    for (int i = 0; i < axes_.ndim(); ++i)
      target[ResolveAxis("axis", axes_[i], target)] = sizes_[i];
    return {{target}, {Broadcasting(inputs[0], target)}};
  }

  Shape axes_;
  Shape sizes_;
};

class BroadcastLike final : public ViewProperty {
  void Describe(Settings& settings) override {
    settings.Optional("lhs_axes", own_, "The axes to broadcast; all if empty.");
    settings.Optional("rhs_axes", other_, "The axes of rhs whose extents they get.");
  }

  void Complete() override {
    TakeShapeFrom("lhs", "rhs");
    Require(own_.ndim() == other_.ndim(), "lhs_axes is ", own_, " but rhs_axes ", other_);
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    Shape target = inputs[own_.ndim() == 0 ? 1 : 0];
    for (int i = 0; i < own_.ndim(); ++i) {
      target[ResolveAxis("lhs_axes", own_[i], target)] =
          inputs[1][ResolveAxis("rhs_axes", other_[i], inputs[1])];
    }
    return {{target}, {Broadcasting(inputs[0], target)}};
  }

  Shape own_;
  Shape other_;
};

class Stack final : public ViewProperty {
 public:
  Stack() { traits_.input_count_setting = "num_args"; }

 private:
  void Describe(Settings& settings) override {
    settings.Required("num_args", count_, "The number of inputs.");
    settings.Optional("axis", axis_, "The new axis.");
  }

  void Complete() override { NumberArguments(count_); }

  void InferPartly(OperandShapes& shapes) const override {
    for (size_t i = 1; i < shapes.inputs.size(); ++i) {
      UnifyShapes(traits_.arguments[i], shapes.inputs[0], shapes.inputs[i]);
    }
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    const Strided part(inputs[0]);
    const int axis = ResolveAxis("axis", axis_, Shape(part.Repeat(0, count_).extents));
    ViewPlan plan{{Shape(part.Repeat(axis, count_).extents)}};
    for (int i = 0; i < count_; ++i) {
      plan.moves.push_back({part.Repeat(axis, 1), Strided(plan.outputs[0]).Slice(axis, i, 1), i});
    }
    return plan;
  }

  int64_t count_ = 0;
  int64_t axis_ = 0;
};

class MoveBlocks final : public ViewProperty {
 public:
  explicit MoveBlocks(bool to_space) : to_space_(to_space) {}

 private:
  void Describe(Settings& settings) override {
    settings.Required("block_size", block_, "The side of a block.");
  }

  void Complete() override {
    Require(block_ > 0 && block_ < 1 << 20, "block_size is ", block_, "; expected 1 to 2^20 - 1");
  }

  ViewPlan Lower(const Shapes& inputs) const override {
    const Shape& in = inputs[0];
    const int64_t b = block_;
    Require(in.ndim() == 4 && (to_space_ ? in[1] % (b * b) == 0 : in[2] % b == 0 && in[3] % b == 0),
            "data has shape ", in, "; expected (N, C, H, W) that blocks of ", b, " by ", b,
            " divide");
    if (to_space_) {
      const int64_t channels = in[1] / (b * b);
      return Show(Strided({in[0], b, b, channels, in[2], in[3]}).Permute({0, 3, 4, 1, 5, 2}),
                  {in[0], channels, in[2] * b, in[3] * b});
    }
    return Show(Strided({in[0], in[1], in[2] / b, b, in[3] / b, b}).Permute({0, 3, 5, 1, 2, 4}),
                {in[0], in[1] * b * b, in[2] / b, in[3] / b});
  }

  bool to_space_;
  int64_t block_ = 0;
};

}  // namespace

void RegisterView(Registry& registry) {
  Define<Transpose>(registry, {"transpose"}, "Reorders the axes.");
  Define<SwapAxes>(registry, {"SwapAxis", "swapaxes"}, "Exchanges two axes.");
  Define<Reverse>(registry, {"reverse", "flip"}, "Reverses the order along some axes.");
  Define<Tile>(registry, {"tile"}, "Repeats the whole array.");
  Define<Repeat>(registry, {"repeat"}, "Repeats each element.");
  Define<BroadcastTo>(registry, {"broadcast_to"}, "Repeats axes of extent 1, up to a shape.");
  Define<BroadcastAxes>(registry, {"broadcast_axis", "broadcast_axes"},
                        "Repeats axes of extent 1.");
  Define<BroadcastLike>(registry, {"broadcast_like"},
                        "Repeats axes of extent 1, up to rhs's shape.");
  Define<Stack>(registry, {"stack"}, "Joins arrays of one shape along a new axis.");
  Define<MoveBlocks>(registry, {"depth_to_space"}, "Spreads channels over blocks of pixels.", true);
  Define<MoveBlocks>(registry, {"space_to_depth"}, "Gathers blocks of pixels into channels.",
                     false);
  DefineSlicing(registry);
  DefineReshaping(registry);
}

}  // namespace shoal
