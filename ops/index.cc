#include "ops/index.h"

#include <algorithm>

#include "engine/indices.h"
#include "ops/simple_property.h"
#include "ops/window.h"

namespace shoal {
namespace {

enum class Mode { kClip, kWrap };

void DescribeMode(Settings& settings, Mode& mode) {
  settings.Choice("mode", mode, {"clip", "wrap"}, "What becomes of an index out of range.");
}

// `shape` with `count` axes from `axis` on replaced by `others`.
Shape Replace(const Shape& shape, int axis, int count, const std::vector<int64_t>& others) {
  std::vector<int64_t> dims = shape.dims();
  dims.insert(dims.erase(dims.begin() + axis, dims.begin() + axis + count), others.begin(),
              others.end());
  return ShapeOrOne(dims);
}

class Indexed : public SimpleProperty {
 protected:
  Indexed(std::vector<std::string> arguments, int indices) {
    traits_ = {.arguments = std::move(arguments),
               .needs = {.output_grads = {0}, .inputs = {indices}},
               .inputs_of_any_type = {indices}};
  }
};

class Take final : public Indexed {
 public:
  Take() : Indexed({"a", "indices"}, 1) {}

 private:
  void Describe(Settings& settings) override {
    settings.Optional("axis", axis_, "The axis that the indices select along.");
    DescribeMode(settings, mode_);
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {Replace(inputs[0], ResolveAxis("axis", axis_, inputs[0]), 1, inputs[1].dims())};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& table = setup.inputs[0].shape;
    return KernelFor(
        TakePlan{Lines::Along(table, ResolveAxis("axis", axis_, table)), 1, mode_ == Mode::kWrap},
        setup);
  }

  int64_t axis_ = 0;
  Mode mode_ = Mode::kClip;
};

class Embedding final : public Indexed {
 public:
  Embedding() : Indexed({"data", "weight"}, 0) {}

 private:
  void Describe(Settings& settings) override {
    settings.Required("input_dim", table_.length, "The number of rows.");
    settings.Required("output_dim", table_.inner, "The size of a row.");
    settings.Optional("dtype", dtype_, "The type of the weight.");
    settings.Ignored({"sparse_grad"});
  }

  void Complete() override {
    Require(table_.length > 0 && table_.inner > 0, "input_dim is ", table_.length,
            " and output_dim ", table_.inner, "; expected at least 1");
    Require(dtype_ == DType::kFloat32, "dtype is ", dtype_, "; expected float32");
  }

  void InferPartly(OperandShapes& shapes) const override {
    AssignShape("weight", shapes.inputs[1], {table_.length, table_.inner});
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {Replace(inputs[1], 0, 1, inputs[0].dims())};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    RequireExactIndices("data", setup.inputs[0].dtype, table_.length);
    return KernelFor(TakePlan{table_, 0}, setup);
  }

  Lines table_;
  DType dtype_ = DType::kFloat32;
};

class Pick final : public Indexed {
 public:
  explicit Pick(bool of_rows)
      : Indexed({of_rows ? "a" : "data", of_rows ? "indices" : "index"}, 1), of_rows_(of_rows) {}

 private:
  void Describe(Settings& settings) override {
    if (of_rows_) return;
    settings.Optional("axis", axis_, "The axis that the indices select along.");
    settings.Optional("keepdims", keeps_axis_, "Leaves it with extent 1.");
    DescribeMode(settings, mode_);
  }

  Shape Rest(const Shape& data, bool keeps_axis) const {
    return Replace(data, ResolveAxis("axis", axis_, data), 1,
                   std::vector<int64_t>(keeps_axis ? 1 : 0, 1));
  }

  void InferPartly(OperandShapes& shapes) const override {
    if (!shapes.inputs[0].known() || shapes.inputs[1].known()) return;
    shapes.inputs[1] = Rest(shapes.inputs[0], false);
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    const Shape output = Rest(inputs[0], keeps_axis_);
    Require(inputs[1].size() == output.size(), "the indices have shape ", inputs[1],
            ", but data of shape ", inputs[0], " needs ", Rest(inputs[0], false));
    return {output};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    return KernelFor(
        PickPlan{Lines::Along(data, ResolveAxis("axis", axis_, data)), mode_ == Mode::kWrap},
        setup);
  }

  bool of_rows_;
  int64_t axis_ = -1;
  bool keeps_axis_ = false;
  Mode mode_ = Mode::kClip;
};

class Gather final : public Indexed {
 public:
  Gather() : Indexed({"data", "indices"}, 1) {}

 private:
  Shapes OutputShapes(const Shapes& inputs) const override {
    const Shape& indices = inputs[1];
    Require(indices[0] <= std::min(inputs[0].ndim(), GatherPlan::kMostAxes), "indices has shape ",
            indices, ", and so more coordinates than data of shape ", inputs[0],
            " has axes, or than ", GatherPlan::kMostAxes);
    return {Replace(inputs[0], 0, static_cast<int>(indices[0]),
                    {indices.dims().begin() + 1, indices.dims().end()})};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    const auto axes = static_cast<int>(setup.inputs[1].shape[0]);
    GatherPlan plan{axes, {}, setup.inputs[1].shape.size() / axes, data.Product(axes, data.ndim())};
    std::copy_n(data.dims().begin(), axes, plan.extents);
    return KernelFor(plan, setup);
  }
};

class OneHot final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.Required("depth", plan_.depth, "The extent of the new last axis.");
    settings.Optional("on_value", plan_.on, "The value at the index.");
    settings.Optional("off_value", plan_.off, "The value elsewhere.");
    settings.Optional("dtype", dtype_, "The type of the output.");
  }

  void Complete() override {
    Require(plan_.depth > 0, "depth is ", plan_.depth, "; expected at least 1");
    traits_ = {.arguments = {"indices"}, .needs = {}, .output_types = {{0, dtype_}}};
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {Replace(inputs[0], inputs[0].ndim(), 0, {plan_.depth})};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(plan_, setup);
  }

  OneHotPlan plan_;
  DType dtype_ = DType::kFloat32;
};

class Sequence final : public SimpleProperty {
 public:
  explicit Sequence(SequencePlan::Kind kind) : plan_{kind} {}

 private:
  void Describe(Settings& settings) override {
    settings.Optional("use_sequence_length", has_lengths_,
                      "Takes each sequence's length as a second input.");
    settings.Optional("axis", axis_, "The axis of time, 0 or 1; the other is the batch.");
    if (plan_.kind == SequencePlan::Kind::kMask)
      settings.Optional("value", plan_.filler, "Goes past the end.");
  }

  void Complete() override {
    Require(axis_ == 0 || axis_ == 1, "axis is ", axis_, "; expected 0 or 1");
    if (has_lengths_) {
      traits_ = {.arguments = {"data", "sequence_length"},
                 .needs = {.output_grads = {0}, .inputs = {1}},
                 .inputs_of_any_type = {1}};
    }
    if (plan_.kind != SequencePlan::Kind::kLast) traits_.same_shape = {0};
  }

  void InferPartly(OperandShapes& shapes) const override {
    const Shape& data = shapes.inputs[0];
    if (data.ndim() == 0) return;
    Require(data.ndim() >= 2, "data has shape ", data, "; expected axes for time and the batch");
    if (has_lengths_) AssignShape("sequence_length", shapes.inputs[1], {data[axis_ == 0 ? 1 : 0]});
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    if (plan_.kind != SequencePlan::Kind::kLast) return {};
    return {Replace(inputs[0], static_cast<int>(axis_), 1, {})};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    const Shape& data = setup.inputs[0].shape;
    SequencePlan plan = plan_;
    plan.time_first = axis_ == 0;
    plan.time = data[plan.time_first ? 0 : 1];
    plan.batch = data[plan.time_first ? 1 : 0];
    plan.inner = data.Product(2, data.ndim());
    return KernelFor(plan, setup);
  }

  SequencePlan plan_;
  bool has_lengths_ = false;
  int64_t axis_ = 0;
};

class Pad final : public SimpleProperty {
  void Describe(Settings& settings) override {
    settings.RequiredChoice("mode", plan_.mode, {"constant", "edge", "reflect"},
                            "What goes there.");
    settings.Required("pad_width", widths_, "Before and after, for each axis in turn.");
    settings.Optional("constant_value", plan_.filler, "For the mode constant.");
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    Shape output = inputs[0];
    Require(widths_.ndim() == 2 * output.ndim() && output.ndim() <= PadPlan::kMostAxes,
            "pad_width is ", widths_, "; expected two values for each axis of shape ", output,
            ", of at most ", PadPlan::kMostAxes);
    for (int i = 0; i < widths_.ndim(); ++i) {
      const int64_t most =
          plan_.mode == PadPlan::Mode::kReflect ? inputs[0][i / 2] - 1 : kLargestWindowSetting;
      Require(widths_[i] >= 0 && widths_[i] <= most, "pad_width is ", widths_, "; along axis ",
              i / 2, " of shape ", inputs[0], " expected 0 to ", most);
      output[i / 2] += widths_[i];
    }
    return {output};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    PadPlan plan = plan_;
    const Shape& data = setup.inputs[0].shape;
    const Shape& output = setup.outputs[0].shape;
    for (; plan.axes < data.ndim(); ++plan.axes) {
      const int axis = plan.axes;
      plan.input[axis] = data[axis];
      plan.output[axis] = output[axis];
      plan.before[axis] = widths_[2 * axis];
      if (data.Product(0, axis + 1) == output.Product(0, axis + 1)) plan.planes *= data[axis];
    }
    return KernelFor(plan, setup);
  }

  PadPlan plan_;
  Shape widths_;
};

}  // namespace

void RequireExactIndices(const char* name, DType dtype, int64_t bound) {
  Require(dtype != DType::kFloat32 || bound <= kFirstInexactFloat, name, " counts up to ", bound,
          ", but is float32, which rounds whole numbers above 2^24; make it int64");
}

void RegisterIndex(Registry& registry) {
  using enum SequencePlan::Kind;
  Define<Take>(registry, {"take"}, "Slices along an axis, at the given indices.");
  Define<Embedding>(registry, {"Embedding"},
                    "The weight's row for each index, which is clipped to them.");
  Define<Pick>(registry, {"pick", "choose_element_0index"},
               "One element of each line along an axis.", false);
  Define<Pick>(registry, {"batch_take"}, "One element of each row.", true);
  Define<Gather>(registry, {"gather_nd"},
                 "Elements at coordinates, one axis in each row of indices.");
  Define<OneHot>(registry, {"one_hot"}, "A vector for each index, which marks it.");
  Define<Sequence>(registry, {"SequenceMask"}, "Fills each sequence past its length.", kMask);
  Define<Sequence>(registry, {"SequenceLast"}, "The last step of each sequence.", kLast);
  Define<Sequence>(registry, {"SequenceReverse"}, "Reverses each sequence up to its length.",
                   kReverse);
  Define<Pad>(registry, {"Pad", "pad"}, "Adds a border.");
}

}  // namespace shoal
