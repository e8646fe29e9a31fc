#include "ops/inference.h"

#include <shoal/engine/error.h>

namespace shoal {

bool AllKnown(const OperandShapes& shapes) {
  for (const auto* list : {&shapes.inputs, &shapes.outputs, &shapes.aux_states}) {
    for (const Shape& shape : *list) {
      if (!shape.known()) return false;
    }
  }
  return true;
}

void UnifyShapes(const std::string& operand, Shape& a, Shape& b) {
  AssignShape(operand, b, a);
  a = b;
}

bool UnifyTypes(const std::vector<std::optional<DType>*>& types) {
  std::optional<DType> common;
  for (const std::optional<DType>* type : types) {
    if (!type->has_value()) continue;
    if (common && *common != **type) {
      Fail("its operands must have one type, but one is ", *common, " and another ", **type);
    }
    common = *type;
  }
  for (std::optional<DType>* type : types) *type = common;
  return common.has_value();
}

int ResolveAxis(const std::string& setting, int64_t axis, const Shape& shape) {
  Require(axis >= -shape.ndim() && axis < shape.ndim(), setting, " is ", axis, ", but shape ",
          shape, " has only ", shape.ndim(), " axes");
  return static_cast<int>(axis < 0 ? axis + shape.ndim() : axis);
}

}  // namespace shoal
