#pragma once

#include <memory>

#include <shoal/ops/operator.h>

#include "ops/convolution.h"

namespace shoal {

// A CPU convolution by Winograd's method, which takes down to a quarter of the multiplications for
// 3x3 kernels, and a sixth for 5x5. Null where it does not apply or would not be faster.
std::unique_ptr<Operator> MakeWinogradConvolution(const ConvolutionParams& params,
                                                  const OperatorSetup& setup);

}  // namespace shoal
