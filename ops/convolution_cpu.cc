#include <algorithm>
#include <optional>
#include <string_view>

#include "ops/convolution.h"
#include "ops/cpu_kernel.h"
#include "ops/grey_convolution.h"
#include "ops/onednn.h"
#include "ops/winograd.h"

namespace shoal {
namespace {

using enum ConvolutionParams::Input;
using onednn::Desc;
using onednn::Dims;

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

// oneDNN gives the groups an axis of their own.
Dims WeightDims(const ConvolutionParams& params, const Shape& weight) {
  Dims dims = weight.dims();
  if (params.num_group > 1) {
    dims[0] /= params.num_group;
    dims.insert(dims.begin(), params.num_group);
  }
  return dims;
}

// Strides, dilations (which oneDNN counts from 0), and the padding on each side.
auto Geometry(const ConvolutionParams& params) {
  Dims gaps = params.dilate.dims();
  for (int64_t& gap : gaps) --gap;
  return std::tuple(params.stride.dims(), gaps, params.pad.dims(), params.pad.dims());
}

dnnl::convolution_forward::primitive_desc DescribeForward(const ConvolutionParams& params,
                                                          const Desc& data, const Desc& weight,
                                                          const Desc& bias, const Desc& output) {
  return onednn::Describe<dnnl::convolution_forward>(
      std::tuple_cat(
          std::tuple(dnnl::prop_kind::forward_training, kDirect, data, weight, bias, output),
          Geometry(params)),
      onednn::Attributes());
}

class ConvolutionCpu final : public Operator {
 public:
  ConvolutionCpu(const ConvolutionParams& params, const OperatorSetup& setup)
      : has_bias_(!params.no_bias) {
    const Dims weight_dims = WeightDims(params, setup.inputs[kWeight].shape);
    const Desc data = onednn::DescOf(setup.inputs[kData]);
    const Desc weight = onednn::DescOf({Shape(weight_dims)});
    const Desc any_weight = onednn::AnyLayout(weight_dims);
    const Desc bias = has_bias_ ? onednn::DescOf(setup.inputs[kBias]) : Desc();
    const Desc output = onednn::DescOf(setup.outputs[0]);

    const auto forward = DescribeForward(params, data, any_weight, bias, output);
    std::vector<onednn::Call::Operand> operands = {
        {DNNL_ARG_SRC, data}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DST, output, true}};
    if (has_bias_) operands.push_back({DNNL_ARG_BIAS, bias});
    forward_.emplace(forward, operands, forward_workspace_);

    if (setup.needs_gradient[kData]) {
      // There is no fast kernel from blocked channels back to a first layer's plain ones.
      const bool mixed =
          setup.inputs[kData].channel_block == 1 && setup.outputs[0].channel_block > 1;
      const Desc result = mixed ? onednn::AnyLayout(setup.inputs[kData].shape.dims()) : data;
      const Desc source = mixed ? onednn::AnyLayout(setup.outputs[0].shape.dims()) : output;
      data_gradient_.emplace(
          onednn::Describe<dnnl::convolution_backward_data>(
              std::tuple_cat(std::tuple(kDirect, result, any_weight, source), Geometry(params)),
              onednn::Attributes(), forward),
          std::vector<onednn::Call::Operand>{{DNNL_ARG_DIFF_DST, output},
                                             {DNNL_ARG_WEIGHTS, weight},
                                             {DNNL_ARG_DIFF_SRC, data, true}},
          data_workspace_);
    }

    if (setup.needs_gradient[kWeight] || (has_bias_ && setup.needs_gradient[kBias])) {
      // One primitive gives both gradients; one that is not wanted goes to the workspace.
      for (size_t input = kWeight; input < setup.inputs.size(); ++input) {
        if (setup.needs_gradient[input]) continue;
        unwanted_offset_ = weight_workspace_.Reserve(setup.inputs[input].size_bytes());
      }
      operands = {
          {DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_SRC, data}, {DNNL_ARG_DIFF_WEIGHTS, weight, true}};
      if (has_bias_) operands.push_back({DNNL_ARG_DIFF_BIAS, bias, true});
      weight_gradient_.emplace(
          onednn::Describe<dnnl::convolution_backward_weights>(
              std::tuple_cat(std::tuple(kDirect, data, any_weight, bias, output), Geometry(params)),
              onednn::Attributes(), forward),
          operands, weight_workspace_);
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    forward_->Run({args.inputs[kData].memory, args.inputs[kWeight].memory, args.outputs[0].memory,
                   has_bias_ ? args.inputs[kBias].memory : nullptr},
                  context.workspace);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const void* dy = args.output_grads[0].memory;
    if (weight_gradient_) {
      const auto place = [&](const Tensor& gradient) {
        return gradient.wanted() ? gradient.memory : context.workspace + unwanted_offset_;
      };
      weight_gradient_->Run({dy, args.inputs[kData].memory, place(args.input_grads[kWeight]),
                             has_bias_ ? place(args.input_grads[kBias]) : nullptr},
                            context.workspace);
    }
    if (data_gradient_) {
      data_gradient_->Run({dy, args.inputs[kWeight].memory, args.input_grads[kData].memory},
                          context.workspace);
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override {
    return std::max(data_workspace_.bytes(), weight_workspace_.bytes());
  }

 private:
  bool has_bias_;
  WorkspaceLayout forward_workspace_;
  WorkspaceLayout data_workspace_;
  WorkspaceLayout weight_workspace_;
  int64_t unwanted_offset_ = 0;
  std::optional<onednn::Call> forward_;
  std::optional<onednn::Call> data_gradient_;
  std::optional<onednn::Call> weight_gradient_;
};

std::unique_ptr<Operator> MakeConvolution(const ConvolutionParams& params,
                                          const OperatorSetup& setup) {
  RequireFloat32(setup);
  if (auto kernel = MakeWinogradConvolution(params, setup)) return kernel;
  if (auto kernel = MakeGreyConvolution(params, setup)) return kernel;
  return std::make_unique<ConvolutionCpu>(params, setup);
}

// The channel block that stores `declared` as `chosen` does, if one does so without padding.
std::optional<int64_t> BlockMatching(const Desc& chosen, TensorSpec declared) {
  for (const int64_t block : {int64_t{16}, int64_t{8}, declared.shape[1], int64_t{1}}) {
    declared.channel_block = block;
    if (declared.shape[1] % block == 0 && onednn::DescOf(declared) == chosen) return block;
  }
  return std::nullopt;
}

}  // namespace

void ChooseCpuConvolutionFormats(const ConvolutionParams& params, FormatChoice& choice) {
  TensorSpec& data = choice.inputs[kData];
  TensorSpec& output = choice.outputs[0];
  const Desc weight = onednn::AnyLayout(WeightDims(params, choice.inputs[kWeight].shape));
  const auto preferred = DescribeForward(params, onednn::AnyLayout(data.shape.dims()), weight,
                                         Desc(), onednn::AnyLayout(output.shape.dims()));
  const std::optional<int64_t> data_block = BlockMatching(preferred.src_desc(), data);
  const std::optional<int64_t> output_block = BlockMatching(preferred.dst_desc(), output);
  // Where oneDNN would pad the channels to whole blocks, channels-last is faster: by half for
  // lenet's 20 and 50.
  const bool unpadded = data_block && output_block;
  data.channel_block = unpadded ? *data_block : data.shape[1];
  output.channel_block = unpadded ? *output_block : output.shape[1];
  // One channel counts as channels-last, from which AVX2 has only a reference kernel to blocks.
  if (data.shape[1] > 1) return;
  const auto given =
      DescribeForward(params, onednn::DescOf(data), weight, Desc(), onednn::DescOf(output));
  if (std::string_view(given.impl_info_str()).starts_with("ref")) {
    output.channel_block = output.shape[1];
  }
}

void RegisterConvolutionCpu(Registry& registry) {
  registry.AddKernel<ConvolutionParams, MakeConvolution>(DeviceType::kCpu);
}

}  // namespace shoal
