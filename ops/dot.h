#pragma once

#include <array>

#include <shoal/ops/operator.h>

#include "ops/matrix_product.h"
#include "ops/settings.h"

namespace shoal {

struct DotParams {
  enum Operand { kLhs, kRhs, kOutputGradient };
  enum class Storage { kDense };

  bool batched = false;
  bool transpose_a = false;
  bool transpose_b = false;
  Storage forward_stype = Storage::kDense;

  void Describe(Settings& settings) {
    settings.Optional("transpose_a", transpose_a, "Transposes lhs first.");
    settings.Optional("transpose_b", transpose_b, "Transposes rhs first.");
    settings.Choice("forward_stype", forward_stype, {"default"}, "The output is always dense.");
  }
};

// The products that give the output and the two gradients.
struct DotProducts {
  struct Gradient {
    MatrixProduct product;
    DotParams::Operand left;
    DotParams::Operand right;
  };

  DotProducts(const DotParams& params, const OperatorSetup& setup);

  static const void* Find(const BackwardArgs& args, DotParams::Operand operand) {
    return operand == DotParams::kOutputGradient ? args.output_grads[0].memory
                                                 : args.inputs[operand].memory;
  }

  MatrixProduct output{};
  std::array<Gradient, 2> gradients{};
};

}  // namespace shoal
