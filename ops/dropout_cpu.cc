#include "ops/cpu_kernel.h"
#include "ops/dropout.h"

namespace shoal {
namespace {

class DropoutCpu final : public Operator {
 public:
  DropoutCpu(const DropoutParams& params, const OperatorSetup& setup)
      : params_(params), mask_(params, setup) {
    RequireFloat32(setup);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    if (params_.Drops(context.is_train)) {
      auto* kept = args.outputs[1].data<uint8_t>();
      ParallelItems(mask_.blocks(), 32,
                    [mask = mask_, state = *context.step, node = context.node,
                     kept](int64_t block) { mask.DrawBlock(state, node, block, kept); });
    }
    Apply(context, args.inputs[0], args.outputs[1], args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    Apply(context, args.output_grads[0], args.outputs[1], args.input_grads[0]);
  }

 private:
  void Apply(const OpContext& context, const Tensor& source, const Tensor& mask,
             const Tensor& target) const {
    const float* in = source.data();
    const auto* kept = mask.data<uint8_t>();
    float* out = target.data();
    const float scale = params_.KeptScale();
    if (!params_.Drops(context.is_train)) {
      CopyBytes(in, out, target.spec->size_bytes());
    } else if (mask_.shared) {
      ParallelItems(target.size(), 8, [=, layout = mask_](int64_t i) {
        out[i] = in[i] * (static_cast<float>(kept[layout.IndexFor(i)]) * scale);
      });
    } else {
      ParallelElements(target.size(),
                       [=](int64_t i) { out[i] = in[i] * (static_cast<float>(kept[i]) * scale); });
    }
  }

  DropoutParams params_;
  DropoutMask mask_;
};

}  // namespace

void RegisterDropoutCpu(Registry& registry) {
  registry.AddKernel<DropoutParams, DropoutCpu>(DeviceType::kCpu);
}

}  // namespace shoal
