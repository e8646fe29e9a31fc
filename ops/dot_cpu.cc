#include "ops/cpu_kernel.h"
#include "ops/dot.h"
#include "ops/large_product.h"

namespace shoal {
namespace {

class DotCpu final : public Operator {
 public:
  DotCpu(const DotParams& params, const OperatorSetup& setup) : products_(params, setup) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    Multiply(products_.output,
             {args.inputs[0].data(), args.inputs[1].data(), args.outputs[0].data()});
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& args) override {
    for (const int input : {0, 1}) {
      if (!args.input_grads[input].wanted()) continue;
      const DotProducts::Gradient& gradient = products_.gradients[input];
      Multiply(gradient.product,
               {static_cast<const float*>(DotProducts::Find(args, gradient.left)),
                static_cast<const float*>(DotProducts::Find(args, gradient.right)),
                args.input_grads[input].data()});
    }
  }

 private:
  DotProducts products_;
};

}  // namespace

void RegisterDotCpu(Registry& registry) { registry.AddKernel<DotParams, DotCpu>(DeviceType::kCpu); }

}  // namespace shoal
