#include <numeric>
#include <ostream>

#include <shoal/engine/error.h>
#include <shoal/ops/operator_property.h>

#include "ops/inference.h"

namespace shoal {

std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) {
  out << spec.dtype << ' ' << spec.shape;
  if (spec.channel_block == 1) return out;
  if (spec.channel_block == spec.shape[1]) return out << " channels-last";
  return out << " in blocks of " << spec.channel_block << " channels";
}

void AssignShape(const std::string& operand, Shape& shape, const Shape& expected) {
  if (expected.ndim() == 0) return;
  if (shape.ndim() == 0) {
    shape = expected;
    return;
  }
  bool agrees = shape.ndim() == expected.ndim();
  for (int axis = 0; agrees && axis < shape.ndim(); ++axis) {
    agrees = shape[axis] == expected[axis] || shape[axis] == 0 || expected[axis] == 0;
  }
  Require(agrees, operand, " has shape ", shape, " but must have ", expected);
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] == 0) shape[axis] = expected[axis];
  }
}

std::unique_ptr<OperatorProperty> OperatorProperty::Copy() const {
  std::unique_ptr<OperatorProperty> copy = Create(TypeString());
  copy->Init(GetParams());
  return copy;
}

std::unique_ptr<Operator> OperatorProperty::CreateOperator(Context ctx) const {
  Fail(TypeString(), " makes no kernel for ", ctx,
       " without its operands' shapes; call or override CreateOperatorEx");
}

bool OperatorProperty::InferType(OperandTypes& types) const {
  std::vector<std::optional<DType>*> all;
  for (auto* list : {&types.inputs, &types.outputs, &types.aux_states}) {
    for (std::optional<DType>& type : *list) all.push_back(&type);
  }
  return UnifyTypes(all);
}

BackwardDependency OperatorProperty::DeclareBackwardDependency() const {
  const auto first = [](size_t count) {
    std::vector<int> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  };
  return {.output_grads = first(NumVisibleOutputs()),
          .inputs = first(ListArguments().size()),
          .outputs = first(NumOutputs())};
}

}  // namespace shoal
