#pragma once

#include <memory>

#include <shoal/ops/operator.h>

#include "ops/convolution.h"

namespace shoal {

// A CPU convolution for a network's first layer over images of one channel, where oneDNN leaves
// most of each vector unused. Null where it does not apply.
std::unique_ptr<Operator> MakeGreyConvolution(const ConvolutionParams& params,
                                              const OperatorSetup& setup);

}  // namespace shoal
