#include "ops/fully_connected.h"

#include <algorithm>
#include <optional>

#include "ops/cuda/bias.h"
#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/matmul.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

using enum FullyConnectedParams::Input;

class FullyConnectedGpu final : public GpuOperator {
 public:
  FullyConnectedGpu(const FullyConnectedParams& params, const OperatorSetup& setup)
      : params_(params) {
    const DType dtype = FloatTypeOf(setup.inputs[kData]);
    const int device = setup.ctx.id;
    const auto [units, features, rows] = FullyConnectedSizes(setup);
    layout_ = {rows, units, 1};
    forward_.emplace(device, gpu::MatmulProblem{.dtype = dtype,
                                                .rows = rows,
                                                .columns = units,
                                                .depth = features,
                                                .right_transposed = true,
                                                .bias = !params.no_bias,
                                                .relu = params.relu});
    int64_t scratch_bytes = layout_.SumWorkspaceBytes(device);
    if (setup.needs_gradient[kData]) {
      data_gradient_.emplace(
          device,
          gpu::MatmulProblem{.dtype = dtype, .rows = rows, .columns = features, .depth = units});
      scratch_bytes = std::max(scratch_bytes, data_gradient_->workspace_bytes());
    }
    if (setup.needs_gradient[kWeight]) {
      weight_gradient_.emplace(device, gpu::MatmulProblem{.dtype = dtype,
                                                          .rows = units,
                                                          .columns = features,
                                                          .depth = rows,
                                                          .left_transposed = true});
      scratch_bytes = std::max(scratch_bytes, weight_gradient_->workspace_bytes());
    }
    backward_workspace_.Reserve(scratch_bytes);
    if (params.relu) gated_offset_ = backward_workspace_.Reserve(setup.outputs[0].size_bytes());
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    forward_->Run(context.run,
                  {args.inputs[kData].memory, args.inputs[kWeight].memory, args.outputs[0].memory,
                   params_.no_bias ? nullptr : args.inputs[kBias].memory},
                  context.workspace);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    gpu::ReluGate gate;
    if (params_.relu) gate = {args.outputs[0].memory, context.workspace + gated_offset_};
    gpu::BackwardBias(context.run, layout_, args.output_grads[0], gate,
                      params_.no_bias ? Tensor{} : args.input_grads[kBias], context.workspace);
    const void* dy = params_.relu ? gate.passed : args.output_grads[0].memory;
    if (weight_gradient_) {
      weight_gradient_->Run(context.run,
                            {dy, args.inputs[kData].memory, args.input_grads[kWeight].memory},
                            context.workspace);
    }
    if (data_gradient_) {
      data_gradient_->Run(context.run,
                          {dy, args.inputs[kWeight].memory, args.input_grads[kData].memory},
                          context.workspace);
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_->workspace_bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_workspace_.bytes(); }

 private:
  FullyConnectedParams params_;
  gpu::ChannelLayout layout_{};
  WorkspaceLayout backward_workspace_;  // Starts with what the three steps use in turn.
  int64_t gated_offset_ = 0;
  std::optional<gpu::Matmul> forward_;
  std::optional<gpu::Matmul> data_gradient_;
  std::optional<gpu::Matmul> weight_gradient_;
};

}  // namespace

void RegisterFullyConnectedGpu(Registry& registry) {
  registry.AddKernel<FullyConnectedParams, FullyConnectedGpu>(DeviceType::kGpu);
}

}  // namespace shoal
