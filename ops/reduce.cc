#include "ops/reduce.h"

#include <algorithm>

#include "ops/simple_property.h"

namespace shoal {
namespace {

using Kind = ReducePlan::Kind;

class Reduce final : public SimpleProperty {
 public:
  explicit Reduce(Kind kind) : kind_(kind) {
    if (kind > Kind::kMean) traits_.needs = {{0}, {0}, {0}};
  }

 private:
  void Describe(Settings& settings) override {
    settings.Optional("axis", axes_, "The axes to reduce; all if empty.");
    settings.Optional("keepdims", keeps_axes_, "Leaves them with extent 1.");
    if (kind_ < Kind::kNorm1) {
      settings.Optional("exclude", excludes_, "Reduces the other axes instead.");
      return;
    }
    settings.Optional("ord", order_, "1 or 2.");
    settings.Optional("out_dtype", dtype_, "Only float32.");
  }

  void Complete() override {
    Require(order_ == 1 || order_ == 2, "ord is ", order_, "; expected 1 or 2");
    Require(dtype_ == DType::kFloat32, "out_dtype is ", dtype_, "; expected float32");
    if (order_ == 1) kind_ = Kind::kNorm1;
  }

  std::vector<bool> ReducedAxes(const Shape& data) const {
    std::vector<bool> reduced(data.ndim(), axes_.ndim() == 0 || excludes_);
    for (const int64_t axis : axes_.dims()) reduced[ResolveAxis("axis", axis, data)] = !excludes_;
    return reduced;
  }

  std::vector<int64_t> Remaining(const Shape& data, bool keeps_axes) const {
    const std::vector<bool> reduced = ReducedAxes(data);
    std::vector<int64_t> dims;
    for (int axis = 0; axis < data.ndim(); ++axis) {
      if (!reduced[axis] || keeps_axes) dims.push_back(reduced[axis] ? 1 : data[axis]);
    }
    return dims;
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    return {ShapeOrOne(Remaining(inputs[0], keeps_axes_))};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(ReducePlan{kind_, Shape(Remaining(setup.inputs[0].shape, true))}, setup);
  }

  Kind kind_;
  Shape axes_;
  bool keeps_axes_ = false;
  bool excludes_ = false;
  int64_t order_ = 2;
  DType dtype_ = DType::kFloat32;
};

Lines LinesOf(const Shape& data, std::optional<int64_t> axis) {
  return axis ? Lines::Along(data, ResolveAxis("axis", *axis, data)) : Lines{.length = data.size()};
}

class Extreme final : public SimpleProperty {
 public:
  Extreme(bool greatest, bool of_channels) : greatest_(greatest), of_channels_(of_channels) {
    traits_.needs = {};
    if (of_channels) axis_ = 1;
  }

 private:
  void Describe(Settings& settings) override {
    if (of_channels_) return;
    settings.Optional("axis", axis_, "None flattens the data first.");
    settings.Optional("keepdims", keeps_axes_, "Leaves the axis with extent 1.");
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    if (!axis_) return {Shape(std::vector<int64_t>(keeps_axes_ ? inputs[0].ndim() : 1, 1))};
    std::vector<int64_t> dims = inputs[0].dims();
    const auto axis = dims.begin() + ResolveAxis("axis", *axis_, inputs[0]);
    *axis = 1;
    if (!keeps_axes_) dims.erase(axis);
    return {ShapeOrOne(dims)};
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(ExtremePlan{LinesOf(setup.inputs[0].shape, axis_), greatest_}, setup);
  }

  bool greatest_;
  bool of_channels_;
  std::optional<int64_t> axis_;
  bool keeps_axes_ = false;
};

class Rank final : public SimpleProperty {
 public:
  using Result = RankPlan::Result;

  // Without a result it is topk.
  explicit Rank(std::optional<Result> result)
      : is_top_(!result),
        count_(result ? 0 : 1),
        ascending_(result),
        result_(result.value_or(Result::kIndices)) {}

 private:
  void Describe(Settings& settings) override {
    settings.OptionalOrNone("axis", axis_, "None flattens the data first.");
    settings.Optional("is_ascend", ascending_, "Puts the least first.");
    if (is_top_) {
      settings.Optional("k", count_, "How many to take; all if below 1.");
      settings.Choice("ret_typ", result_, {"indices", "value", "mask", "both"},
                      "both gives two outputs: the values and the indices.");
    }
    if (is_top_ || result_ == Result::kIndices)
      settings.Optional("dtype", dtype_, "Of the indices.");
  }

  void Complete() override {
    if (result_ == Result::kBoth) traits_.outputs = {"output0", "output1"};
    if (result_ == Result::kBoth || result_ == Result::kIndices) {
      traits_.output_types[NumOutputs() - 1] = dtype_;
    }
    traits_.needs = {};
    if (result_ == Result::kBoth || result_ == Result::kValues) {
      traits_.needs = {.output_grads = {0}, .outputs = {NumOutputs()}};
    }
    AddHiddenOutput("positions", DType::kInt64);
  }

  RankPlan PlanFor(const Shape& data) const {
    const Lines lines = LinesOf(data, axis_);
    Require(count_ <= lines.length, "k is ", count_, ", but data of shape ", data, " has only ",
            lines.length, " elements to choose from");
    return {lines, count_ > 0 ? count_ : lines.length, ascending_, result_};
  }

  Shapes OutputShapes(const Shapes& inputs) const override {
    Shape taken = axis_ ? inputs[0] : Shape{0};
    taken[ResolveAxis("axis", axis_.value_or(0), taken)] = PlanFor(inputs[0]).count;
    Shapes outputs(NumOutputs(), taken);
    if (result_ == Result::kMask) outputs[0] = inputs[0];
    return outputs;
  }

  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const override {
    return KernelFor(PlanFor(setup.inputs[0].shape), setup);
  }

  bool is_top_;
  std::optional<int64_t> axis_ = -1;
  int64_t count_;
  bool ascending_;
  Result result_;
  DType dtype_ = DType::kFloat32;
};

}  // namespace

void RegisterReduce(Registry& registry) {
  Define<Reduce>(registry, {"sum", "sum_axis"}, "The sum over some axes.", Kind::kSum);
  Define<Reduce>(registry, {"mean"}, "The mean over some axes.", Kind::kMean);
  Define<Reduce>(registry, {"prod"}, "The product over some axes.", Kind::kProduct);
  Define<Reduce>(registry, {"nansum"}, "The sum of all but NaN.", Kind::kNanSum);
  Define<Reduce>(registry, {"nanprod"}, "The product of all but NaN.", Kind::kNanProduct);
  Define<Reduce>(registry, {"max", "max_axis"}, "The greatest over some axes.", Kind::kMax);
  Define<Reduce>(registry, {"min", "min_axis"}, "The least over some axes.", Kind::kMin);
  Define<Reduce>(registry, {"norm"}, "The L1 or L2 norm over some axes.", Kind::kNorm2);
  Define<Extreme>(registry, {"argmax"}, "The index of the first greatest.", true, false);
  Define<Extreme>(registry, {"argmin"}, "The index of the first least.", false, false);
  Define<Extreme>(registry, {"argmax_channel"}, "argmax along axis 1.", true, true);
  Define<Rank>(registry, {"topk"}, "The k greatest along an axis.", std::nullopt);
  Define<Rank>(registry, {"sort"}, "Sorts along an axis.", Rank::Result::kValues);
  Define<Rank>(registry, {"argsort"}, "The indices that sort an axis.", Rank::Result::kIndices);
}

}  // namespace shoal
