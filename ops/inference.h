#pragma once

#include <shoal/ops/operator_property.h>

// Rules of inference that many operators share.

namespace shoal {

bool AllKnown(const OperandShapes& shapes);

// Gives `a` and `b` what either knows. `operand` names `b` in the message.
void UnifyShapes(const std::string& operand, Shape& a, Shape& b);

// Gives every one of `types` the type that any has. Returns whether one had.
bool UnifyTypes(const std::vector<std::optional<DType>*>& types);

// The index of an axis that may count from the end. `setting` names it in the message.
int ResolveAxis(const std::string& setting, int64_t axis, const Shape& shape);

}  // namespace shoal
