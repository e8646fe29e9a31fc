// Reading a symbol needs only the operators' definitions, and their kernels are slow to build.

#include "ops/convolution.h"
#include "ops/families.h"

namespace shoal {

#define SHOAL_REGISTER_NOTHING(Family) \
  void Register##Family##Cpu(Registry& /*registry*/) {}
SHOAL_OPERATOR_FAMILIES(SHOAL_REGISTER_NOTHING)
#undef SHOAL_REGISTER_NOTHING

void ChooseCpuConvolutionFormats(const ConvolutionParams& /*params*/, FormatChoice& /*choice*/) {}

}  // namespace shoal
