#include <optional>

#include "ops/cpu_kernel.h"
#include "ops/dot.h"
#include "ops/onednn.h"

namespace shoal {
namespace {

class DotCpu final : public Operator {
 public:
  DotCpu(const DotParams& params, const OperatorSetup& setup) : products_(params, setup) {
    RequireFloat32(setup);
    forward_ = onednn::MakeProduct(products_.output, forward_workspace_);
    for (const int input : {0, 1}) {
      if (!setup.needs_gradient[input]) continue;
      gradients_[input] =
          onednn::MakeProduct(products_.gradients[input].product, backward_workspace_);
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    forward_->Run({args.inputs[0].memory, args.inputs[1].memory, args.outputs[0].memory},
                  context.workspace);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    for (const int input : {0, 1}) {
      if (!args.input_grads[input].wanted()) continue;
      const DotProducts::Gradient& gradient = products_.gradients[input];
      gradients_[input]->Run(
          {DotProducts::Find(args, gradient.left), DotProducts::Find(args, gradient.right),
           args.input_grads[input].memory},
          context.workspace);
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_workspace_.bytes(); }

 private:
  DotProducts products_;
  WorkspaceLayout forward_workspace_;
  WorkspaceLayout backward_workspace_;
  std::optional<onednn::Call> forward_;
  std::array<std::optional<onednn::Call>, 2> gradients_;
};

}  // namespace

void RegisterDotCpu(Registry& registry) { registry.AddKernel<DotParams, DotCpu>(DeviceType::kCpu); }

}  // namespace shoal
