#pragma once

#include <memory>

#include <shoal/ops/operator.h>

#include "ops/convolution.h"

namespace shoal {

// A CPU convolution by Winograd's method, which takes up to a quarter of the multiplications for
// 3x3 and 5x5 kernels. Null where it does not apply or would not be faster.
std::unique_ptr<Operator> MakeWinogradConvolution(const ConvolutionParams& params,
                                                  const OperatorSetup& setup);

}  // namespace shoal
