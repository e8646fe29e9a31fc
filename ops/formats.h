#pragma once

#include <vector>

#include <shoal/ops/operator.h>

namespace shoal {

// An operator's say in how its operands are stored. `inputs` and `outputs` start as declared;
// a conversion is inserted for each input that ends up different from what is offered.
struct FormatChoice {
  Context ctx;
  // What matrix products and convolutions of float32 should work in.
  DType compute_type = DType::kFloat32;
  std::vector<TensorSpec> offered;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

// For operators that work in any format: takes input `lead` as it is offered, and stores these
// inputs and outputs in the same way.
void FollowOffer(FormatChoice& choice, int lead, const std::vector<int>& inputs,
                 const std::vector<int>& outputs);

// For an operand of a matrix product or a convolution.
inline void UseComputeType(const FormatChoice& choice, TensorSpec& spec) {
  if (spec.dtype == DType::kFloat32) spec.dtype = choice.compute_type;
}

}  // namespace shoal
