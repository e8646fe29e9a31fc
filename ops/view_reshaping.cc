// The same elements in the same order, under another shape.
#include <algorithm>

#include "ops/copy.h"
#include "ops/view_property.h"

namespace shoal {
namespace {

class Reshaping : public SimpleProperty {
 public:
  Reshaping() { traits_ = {.forward_inplace = true, .backward_inplace = true}; }

  void ChooseFormats(FormatChoice& choice) const final {
    choice.inputs[0].dtype = choice.outputs[0].dtype = choice.offered[0].dtype;
  }

  // One unknown extent follows from the number of elements.
  void InferPartly(OperandShapes& shapes) const final {
    std::vector<int64_t> dims = shapes.inputs[0].dims();
    if (!shapes.outputs[0].known() || std::ranges::count(dims, 0) != 1) return;
    const auto unknown = std::ranges::find(dims, 0);
    *unknown = 1;
    *unknown = shapes.outputs[0].size() / Shape(dims).size();
    shapes.inputs[0] = Shape(dims);
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const final {
    return KernelFor(CopyParams{}, setup);
  }
};

class Identity final : public Reshaping {
 public:
  Identity() { traits_.same_shape = {0}; }
};

// Leaves -1 where an extent is to be inferred.
std::vector<int64_t> FollowCodes(const std::vector<int64_t>& codes,
                                 const std::vector<int64_t>& data) {
  std::vector<int64_t> dims;
  size_t axis = 0;
  const auto take = [&] {
    Require(axis < data.size(), "it refers to more axes than there are");
    return data[axis++];
  };
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == 0) {
      dims.push_back(take());
    } else if (codes[i] == -2) {
      while (axis < data.size()) dims.push_back(take());
    } else if (codes[i] == -3) {
      dims.push_back(take());
      dims.back() *= take();
    } else if (codes[i] == -4) {
      Require(i + 2 < codes.size(), "-4 needs two more values");
      const int64_t whole = take();
      int64_t first = codes[++i];
      int64_t second = codes[++i];
      if (first == -1 && second > 0) first = whole / second;
      if (second == -1 && first > 0) second = whole / first;
      Require(first > 0 && second > 0 && whole % first == 0 && whole / first == second,
              "the values after -4 do not multiply to ", whole);
      dims.insert(dims.end(), {first, second});
    } else {
      Require(codes[i] >= -1, codes[i], " has no meaning");
      dims.push_back(codes[i]);
      ++axis;
    }
  }
  return dims;
}

class Reshape final : public Reshaping {
  void Describe(Settings& settings) override {
    settings.Optional("shape", codes_,
                      "Extents, or: 0 keeps one, -1 is inferred, -2 keeps the rest, -3 merges two, "
                      "and -4 splits one into the next two values.");
    settings.Optional("reverse", reverses_, "Reads the codes from the last axis.");
    settings.Optional("target_shape", old_shape_,
                      "An older form of shape, in which 0 is inferred.");
    settings.Optional("keep_highest", keeps_first_, "With target_shape, keeps the first extent.");
  }

  void Complete() override {
    Require(codes_.ndim() > 0 || old_shape_.ndim() > 0, "the setting shape is required");
  }

  std::vector<int64_t> Resolve(std::vector<int64_t> data) const {
    std::vector<int64_t> codes = codes_.dims();
    if (codes.empty()) {
      codes = old_shape_.dims();
      std::ranges::replace(codes, 0, -1);
      if (keeps_first_) codes[0] = 0;
    }
    if (!reverses_) return FollowCodes(codes, data);
    std::ranges::reverse(codes);
    std::ranges::reverse(data);
    std::vector<int64_t> dims = FollowCodes(codes, data);
    std::ranges::reverse(dims);
    return dims;
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    const int64_t size = inputs[0].size();
    try {
      std::vector<int64_t> dims = Resolve(inputs[0].dims());
      Require(std::ranges::count(dims, -1) <= 1, "only one extent can be inferred");
      if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
        *open = 1;
        *open = size / Shape(dims).size();
      }
      Require(Shape(dims).size() == size, "the numbers of elements differ");
      return {Shape(dims)};
    } catch (const Error& error) {
      Fail("cannot give data of shape ", inputs[0], " the shape ",
           codes_.ndim() > 0 ? codes_ : old_shape_, ": ", error.what());
    }
  }

  Shape codes_;
  bool reverses_ = false;
  Shape old_shape_;
  bool keeps_first_ = false;
};

class ExpandDims final : public Reshaping {
  void Describe(Settings& settings) override { settings.Required("axis", axis_, "The new axis."); }

  Shapes OutputShapes(const Shapes& inputs) const override {
    const Strided view(inputs[0]);
    const int axis = ResolveAxis("axis", axis_, Shape(view.Repeat(0, 1).extents));
    return {Shape(view.Repeat(axis, 1).extents)};
  }

  int64_t axis_ = 0;
};

class Squeeze final : public Reshaping {
  void Describe(Settings& settings) override {
    settings.Optional("axis", axes_, "The axes to drop; None is all of extent 1.");
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    std::vector<int64_t> dims = inputs[0].dims();
    if (!axes_) std::erase(dims, 1);
    for (int i = 0; axes_ && i < axes_->ndim(); ++i) {
      int64_t& extent = dims[ResolveAxis("axis", (*axes_)[i], inputs[0])];
      Require(extent == 1, "axis is ", *axes_, "; expected different axes of extent 1 in ",
              inputs[0]);
      extent = 0;
    }
    std::erase(dims, 0);
    return {ShapeOrOne(dims)};
  }

  std::optional<Shape> axes_;
};

class ReshapeLike final : public ViewProperty {
  struct Range {
    std::pair<int, int> In(const Shape& shape) const {
      const auto resolve = [&](int64_t axis) { return axis < 0 ? axis + shape.ndim() : axis; };
      const int64_t first = resolve(begin.value_or(0));
      const int64_t stop = resolve(end.value_or(shape.ndim()));
      Require(0 <= first && first < stop && stop <= shape.ndim(), "shape ", shape,
              " has no axes from ", first, " up to ", stop);
      return {first, stop};
    }

    std::optional<int64_t> begin;
    std::optional<int64_t> end;
  };

  void Describe(Settings& settings) override {
    settings.Optional("lhs_begin", own_.begin, "The first axis to replace.");
    settings.Optional("lhs_end", own_.end, "Just past the last.");
    settings.Optional("rhs_begin", other_.begin, "The first axis of rhs to take.");
    settings.Optional("rhs_end", other_.end, "Just past the last.");
  }

  void Complete() override { TakeShapeFrom("lhs", "rhs"); }

  ViewPlan Lower(const Shapes& inputs) const override {
    const auto [begin, end] = own_.In(inputs[0]);
    const auto [first, stop] = other_.In(inputs[1]);
    Require(inputs[0].Product(begin, end) == inputs[1].Product(first, stop), "lhs has shape ",
            inputs[0], " and rhs ", inputs[1], "; the numbers of elements differ");
    std::vector<int64_t> dims = inputs[0].dims();
    dims.insert(dims.erase(dims.begin() + begin, dims.begin() + end),
                inputs[1].dims().begin() + first, inputs[1].dims().begin() + stop);
    return Show(Strided(inputs[0]), Shape(dims));
  }

  Range own_;
  Range other_;
};

}  // namespace

void DefineReshaping(Registry& registry) {
  Define<Identity>(registry, {"_copy", "identity", "_copyto"}, "A copy.");
  Define<Reshape>(registry, {"Reshape", "reshape"}, "The same elements under another shape.");
  Define<ExpandDims>(registry, {"expand_dims"}, "Adds an axis of extent 1.");
  Define<Squeeze>(registry, {"squeeze"}, "Drops axes of extent 1.");
  Define<ReshapeLike>(registry, {"reshape_like"}, "The elements of lhs under rhs's shape.");
}

}  // namespace shoal
