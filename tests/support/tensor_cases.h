#pragma once

#include "support/operator_case.h"

namespace shoal::test {

// The operators that lower to portable kernels. Those of the second have a gradient of their own,
// whatever the head gradient is.
std::vector<OperatorCase> TensorCases();
std::vector<OperatorCase> LossCases();

}  // namespace shoal::test
