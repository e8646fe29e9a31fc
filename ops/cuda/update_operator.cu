#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/launch.cuh"
#include "ops/update_operator.h"

namespace shoal {
namespace {

class UpdateGpu final : public GpuOperator {
 public:
  UpdateGpu(const UpdateParams& params, const OperatorSetup& setup) : params_(params) {
    RequireFloat32OnGpu("weight", setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    std::visit(
        [&](const auto& rule) {
          gpu::ForEach(context.run, args.outputs[0].size(),
                       UpdateElement(rule, params_.rates, args));
        },
        params_.rule);
  }

  void Backward(const OpContext& /*context*/, const BackwardArgs& /*args*/) override {
    FailUpdateGradient();
  }

 private:
  UpdateParams params_;
};

}  // namespace

void RegisterUpdateGpu(Registry& registry) {
  registry.AddKernel<UpdateParams, UpdateGpu>(DeviceType::kGpu);
}

}  // namespace shoal
