#pragma once

#include <algorithm>
#include <array>

#include "ops/portable.h"
#include "ops/vision.h"

namespace shoal {

// Runs the device's convolution kernels with their directions exchanged.
template <class Device>
class DeconvolutionKernel final : public PortableKernel<Device> {
 public:
  DeconvolutionKernel(const DeconvolutionPlan& plan, const OperatorSetup& setup)
      : has_bias_(setup.inputs.size() > 2) {
    RequireFloats(setup.inputs[0]);
    const std::unique_ptr<OperatorProperty> convolution = OperatorProperty::Create("Convolution");
    convolution->Init(plan.convolution);
    const TensorSpec& output = setup.outputs[0];
    OperatorSetup exchanged{.ctx = setup.ctx,
                            .inputs = {output, setup.inputs[1]},
                            .outputs = {setup.inputs[0]},
                            .needs_gradient = {true, false},
                            .deterministic = setup.deterministic};
    forward_ = convolution->CreateOperatorEx(exchanged);
    exchanged.needs_gradient = {false, setup.needs_gradient[1]};
    backward_ = convolution->CreateOperatorEx(exchanged);

    const Lines channels = Lines::Along(output.shape, 1);
    const Shape memory = output.channel_block > 1
                             ? Shape{channels.count(), channels.length, 1}
                             : Shape{channels.outer, channels.length, channels.inner};
    const std::vector<Strided> views = {Strided({channels.length, 1}).Broadcast(memory),
                                        Strided(memory)};
    bias_loop_ = Loop(views);
    bias_folding_ = Folding(views);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const std::array<Tensor, 2> inputs = {Tensor{}, args.inputs[1]};
    const std::array<Tensor, 2> results = {args.outputs[0], Tensor{}};
    forward_->Backward(
        context, {.output_grads = args.inputs.first(1), .inputs = inputs, .input_grads = results});
    if (!has_bias_) return;
    const float* bias = args.inputs[2].data();
    float* y = args.outputs[0].data();
    Device::ForEachAt(context.run, bias_loop_, [=] SHOAL_KERNEL(At at) { y[at.b] += bias[at.a]; });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const std::array<Tensor, 2> inputs = {args.output_grads[0], args.inputs[1]};
    if (has_bias_ && args.input_grads[2].wanted()) {
      Fold<Device>(context, bias_folding_, {}, args.input_grads[2].data(),
                   SecondView{inputs[0].data()});
    }
    if (args.input_grads[1].wanted()) {
      const std::array<Tensor, 2> results = {Tensor{}, args.input_grads[1]};
      backward_->Backward(
          context,
          {.output_grads = args.inputs.first(1), .inputs = inputs, .input_grads = results});
    }
    if (args.input_grads[0].wanted())
      backward_->Forward(context, {inputs, args.input_grads.first(1)});
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_->BackwardWorkspaceBytes(); }
  int64_t BackwardWorkspaceBytes() const override {
    return std::max({backward_->ForwardWorkspaceBytes(), backward_->BackwardWorkspaceBytes(),
                     bias_folding_.workspace_bytes()});
  }

 private:
  bool has_bias_;
  std::unique_ptr<Operator> forward_;
  std::unique_ptr<Operator> backward_;
  Loop bias_loop_;
  Folding bias_folding_;
};

}  // namespace shoal
