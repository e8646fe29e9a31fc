#include "ops/convolution.h"

#include <algorithm>

#include "ops/cuda/bias.h"
#include "ops/cuda/convolution_plan.h"
#include "ops/cuda/gpu_kernel.h"

namespace shoal {
namespace {

using enum ConvolutionParams::Input;
using gpu::ConvolutionPlan;
using gpu::ConvolutionProblem;

ConvolutionProblem ProblemOf(const ConvolutionParams& params, const OperatorSetup& setup) {
  const TensorSpec& data = setup.inputs[kData];
  const TensorSpec& output = setup.outputs[0];
  ConvolutionProblem problem{.dtype = FloatTypeOf(data),
                             .channels_last = data.channel_block > 1 || output.channel_block > 1,
                             .deterministic = setup.deterministic,
                             .data = data.shape.dims(),
                             .weight = setup.inputs[kWeight].shape.dims(),
                             .output = output.shape.dims(),
                             .stride = params.stride.dims(),
                             .dilate = params.dilate.dims(),
                             .pad = params.pad.dims()};
  if (params.kernel.ndim() == 1) {
    // cuDNN needs two spatial axes.
    for (auto* dims : {&problem.data, &problem.weight, &problem.output}) {
      dims->insert(dims->begin() + 2, 1);
    }
    for (auto* steps : {&problem.stride, &problem.dilate}) steps->insert(steps->begin(), 1);
    problem.pad.insert(problem.pad.begin(), 0);
  }
  return problem;
}

gpu::ChannelLayout LayoutOf(const TensorSpec& spec) {
  const Shape& shape = spec.shape;
  if (spec.channel_block > 1) return {shape.size() / shape[1], shape[1], 1};
  return {shape[0], shape[1], shape.Product(2, shape.ndim())};
}

class ConvolutionGpu final : public GpuOperator {
 public:
  ConvolutionGpu(const ConvolutionParams& params, const OperatorSetup& setup)
      : has_bias_(!params.no_bias), layout_(LayoutOf(setup.outputs[0])) {
    ConvolutionProblem problem = ProblemOf(params, setup);
    if (has_bias_) RequireFloat32OnGpu("bias", setup.inputs[kBias]);
    forward_ = &ConvolutionPlan::For(setup.ctx.id, problem);
    const auto plan_gradient = [&](ConvolutionProblem::Result result) {
      problem.result = result;
      const ConvolutionPlan& plan = ConvolutionPlan::For(setup.ctx.id, problem);
      backward_bytes_ = std::max(backward_bytes_, plan.workspace_bytes());
      return &plan;
    };
    if (has_bias_) backward_bytes_ = layout_.SumWorkspaceBytes(setup.ctx.id);
    if (setup.needs_gradient[kData]) {
      data_gradient_ = plan_gradient(ConvolutionProblem::Result::kDataGradient);
    }
    if (setup.needs_gradient[kWeight]) {
      weight_gradient_ = plan_gradient(ConvolutionProblem::Result::kWeightGradient);
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    forward_->Run(context.run,
                  {args.inputs[kData].memory, args.inputs[kWeight].memory, args.outputs[0].memory},
                  context.workspace);
    if (has_bias_) gpu::AddBias(context.run, layout_, args.inputs[kBias], args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Tensor& dy = args.output_grads[0];
    if (has_bias_) {
      gpu::BackwardBias(context.run, layout_, dy, {}, args.input_grads[kBias], context.workspace);
    }
    if (weight_gradient_ != nullptr) {
      weight_gradient_->Run(
          context.run, {args.inputs[kData].memory, args.input_grads[kWeight].memory, dy.memory},
          context.workspace);
    }
    // Last, so that the next operator finds its result in the L2 cache.
    if (data_gradient_ != nullptr) {
      data_gradient_->Run(context.run,
                          {args.input_grads[kData].memory, args.inputs[kWeight].memory, dy.memory},
                          context.workspace);
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_->workspace_bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_bytes_; }

 private:
  bool has_bias_;
  gpu::ChannelLayout layout_;
  const ConvolutionPlan* forward_ = nullptr;
  const ConvolutionPlan* data_gradient_ = nullptr;
  const ConvolutionPlan* weight_gradient_ = nullptr;
  int64_t backward_bytes_ = 0;
};

}  // namespace

void RegisterConvolutionGpu(Registry& registry) {
  registry.AddKernel<ConvolutionParams, ConvolutionGpu>(DeviceType::kGpu);
}

}  // namespace shoal
