#include "ops/dot.h"

#include "ops/builtin_property.h"

namespace shoal {
namespace {

using enum DotParams::Operand;

// The axes of an operand are those of the batch, then the summed one and the kept ones in either
// order.
struct FactorAxes {
  FactorAxes(const DotParams& params, DotParams::Operand operand, const Shape& shape)
      : batch(params.batched ? shape.ndim() - 2 : 0) {
    const bool summed_first = operand == kLhs ? params.transpose_a : !params.transpose_b;
    summed = summed_first ? batch : shape.ndim() - 1;
    kept_begin = summed_first ? batch + 1 : batch;
    kept_end = summed_first ? shape.ndim() : shape.ndim() - 1;
  }

  int batch;  // How many.
  int summed;
  int kept_begin;
  int kept_end;
};

class DotProperty final : public BuiltinProperty<DotParams> {
 public:
  std::vector<std::string> ListArguments() const override { return {"lhs", "rhs"}; }

  bool InferShape(OperandShapes& shapes) const override {
    Shape& lhs = shapes.inputs[kLhs];
    Shape& rhs = shapes.inputs[kRhs];
    if (lhs.ndim() == 0 || rhs.ndim() == 0) return false;
    Require(!params().batched || (lhs.ndim() >= 3 && lhs.ndim() == rhs.ndim()), "lhs has shape ",
            lhs, " and rhs ", rhs, "; expected the same number of axes, at least 3");
    const FactorAxes left(params(), kLhs, lhs);
    const FactorAxes right(params(), kRhs, rhs);
    const auto unify = [&](int left_axis, int right_axis) {
      int64_t& a = lhs[left_axis];
      int64_t& b = rhs[right_axis];
      Require(a == b || a == 0 || b == 0, "axis ", left_axis, " of lhs, of shape ", lhs,
              ", must be as long as axis ", right_axis, " of rhs, of shape ", rhs);
      a = b = std::max(a, b);
    };
    unify(left.summed, right.summed);
    for (int axis = 0; axis < left.batch; ++axis) unify(axis, axis);

    std::vector<int64_t*> sources;
    for (int axis = 0; axis < left.kept_end; ++axis) {
      if (axis != left.summed) sources.push_back(&lhs[axis]);
    }
    for (int axis = right.kept_begin; axis < right.kept_end; ++axis) sources.push_back(&rhs[axis]);
    std::vector<int64_t> extents(std::max<size_t>(1, sources.size()), 1);
    for (size_t axis = 0; axis < sources.size(); ++axis) extents[axis] = *sources[axis];
    AssignShape("output", shapes.outputs[0], Shape(extents));
    for (int axis = 0; axis < std::ssize(sources); ++axis) *sources[axis] = shapes.outputs[0][axis];
    for (int axis = 0; axis < left.batch; ++axis) rhs[axis] = lhs[axis];
    return AllKnown(shapes);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    for (TensorSpec& input : choice.inputs) UseComputeType(choice, input);
    UseComputeType(choice, choice.outputs[0]);
  }

  Shape MultiplyAdds(const std::vector<TensorSpec>& inputs, const Shape& output) const override {
    const Shape& lhs = inputs[kLhs].shape;
    return {output.size(), lhs[FactorAxes(params(), kLhs, lhs).summed]};
  }

  BackwardDependency DeclareBackwardDependency() const override {
    return {.output_grads = {0}, .inputs = {kLhs, kRhs}};
  }
};

}  // namespace

DotProducts::DotProducts(const DotParams& params, const OperatorSetup& setup) {
  const Shape& lhs = setup.inputs[kLhs].shape;
  const Shape& rhs = setup.inputs[kRhs].shape;
  const FactorAxes left(params, kLhs, lhs);
  const FactorAxes right(params, kRhs, rhs);
  const int64_t batch = lhs.Product(0, left.batch);
  const int64_t rows = lhs.Product(left.kept_begin, left.kept_end);
  const int64_t columns = rhs.Product(right.kept_begin, right.kept_end);
  const int64_t depth = lhs[left.summed];
  const bool a = params.transpose_a;
  const bool b = params.transpose_b;
  output = {rows, columns, depth, a, b, batch};
  gradients[kLhs] = a ? Gradient{{depth, rows, columns, b, true, batch}, kRhs, kOutputGradient}
                      : Gradient{{rows, depth, columns, false, !b, batch}, kOutputGradient, kRhs};
  gradients[kRhs] = b ? Gradient{{columns, depth, rows, true, a, batch}, kOutputGradient, kLhs}
                      : Gradient{{depth, columns, rows, !a, false, batch}, kLhs, kOutputGradient};
}

void RegisterDot(Registry& registry) {
  registry.Add<DotProperty>({"dot"},
                            "Sums products over the last axis of lhs and the first of rhs. "
                            "Transposing an operand takes the axis at its other end.");
  registry.Add<DotProperty>(
      {"batch_dot"}, "The matrix product of the last two axes, for each place in the others.",
      {.batched = true});
}

}  // namespace shoal
