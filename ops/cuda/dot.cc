#include "ops/dot.h"

#include <algorithm>
#include <optional>

#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/matmul.h"

namespace shoal {
namespace {

gpu::Matmul MakeMatmul(const MatrixProduct& product, const OperatorSetup& setup) {
  return {setup.ctx.id,
          {.dtype = FloatTypeOf(setup.inputs[0]),
           .rows = product.rows,
           .columns = product.columns,
           .depth = product.depth,
           .left_transposed = product.left_transposed,
           .right_transposed = product.right_transposed,
           .batch = product.batch}};
}

class DotGpu final : public GpuOperator {
 public:
  DotGpu(const DotParams& params, const OperatorSetup& setup)
      : products_(params, setup), forward_(MakeMatmul(products_.output, setup)) {
    for (const int input : {0, 1}) {
      if (!setup.needs_gradient[input]) continue;
      gradients_[input] = MakeMatmul(products_.gradients[input].product, setup);
      backward_bytes_ = std::max(backward_bytes_, gradients_[input]->workspace_bytes());
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    forward_.Run(context.run,
                 {args.inputs[0].memory, args.inputs[1].memory, args.outputs[0].memory},
                 context.workspace);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    for (const int input : {0, 1}) {
      if (!args.input_grads[input].wanted()) continue;
      const DotProducts::Gradient& gradient = products_.gradients[input];
      gradients_[input]->Run(
          context.run,
          {DotProducts::Find(args, gradient.left), DotProducts::Find(args, gradient.right),
           args.input_grads[input].memory},
          context.workspace);
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_.workspace_bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_bytes_; }

 private:
  DotProducts products_;
  gpu::Matmul forward_;
  std::array<std::optional<gpu::Matmul>, 2> gradients_;
  int64_t backward_bytes_ = 0;
};

}  // namespace

void RegisterDotGpu(Registry& registry) { registry.AddKernel<DotParams, DotGpu>(DeviceType::kGpu); }

}  // namespace shoal
