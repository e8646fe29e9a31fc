#include <array>
#include <optional>

#include "ops/cpu_kernel.h"
#include "ops/fully_connected.h"
#include "ops/onednn.h"

namespace shoal {
namespace {

using enum FullyConnectedParams::Input;

onednn::Desc Matrix(int64_t rows, int64_t columns) {
  return {{rows, columns}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ab};
}

// The transpose of a row-major (columns, rows) matrix.
onednn::Desc Transposed(int64_t rows, int64_t columns) {
  return {{rows, columns}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ba};
}

struct Product {
  onednn::Desc left;
  onednn::Desc right;
  onednn::Desc result;
  onednn::Desc bias = {};
  bool relu = false;
};

// Runs on {left, right, result, bias}.
onednn::Call MakeMatmul(const Product& product, WorkspaceLayout& workspace) {
  dnnl::primitive_attr attributes = onednn::Attributes();
  if (product.relu) {
    dnnl::post_ops operations;
    onednn::AppendRelu(operations);
    attributes.set_post_ops(operations);
  }
  std::vector<onednn::Call::Operand> operands = {{DNNL_ARG_SRC, product.left},
                                                 {DNNL_ARG_WEIGHTS, product.right},
                                                 {DNNL_ARG_DST, product.result, true}};
  if (!product.bias.is_zero()) operands.push_back({DNNL_ARG_BIAS, product.bias});
  return {onednn::Describe<dnnl::matmul>(
              std::tie(product.left, product.right, product.bias, product.result), attributes),
          operands, workspace};
}

void SumColumns(const float* matrix, int64_t rows, int64_t columns, float* sums) {
  constexpr int kStrip = 64;
  ParallelItems((columns + kStrip - 1) / kStrip, rows * kStrip, [=](int64_t strip) {
    const int64_t start = strip * kStrip;
    const auto sum_lanes = [&]<int Width>(int64_t first) {
      std::array<float, Width> total{};
      for (int64_t row = 0; row < rows; ++row) {
        const float* values = matrix + row * columns + start + first;
#pragma omp simd
        for (int lane = 0; lane < Width; ++lane) total[lane] += values[lane];
      }
      std::copy(total.begin(), total.end(), sums + start + first);
    };
    // A whole strip keeps several additions in flight.
    if (columns - start >= kStrip) return sum_lanes.template operator()<kStrip>(0);
    ForLaneGroups(columns - start, sum_lanes);
  });
}

class FullyConnectedCpu final : public Operator {
 public:
  FullyConnectedCpu(const FullyConnectedParams& params, const OperatorSetup& setup)
      : params_(params), sizes_(setup) {
    RequireFloat32(setup);
    const auto [units, features, rows] = sizes_;
    forward_ = MakeMatmul({.left = Matrix(rows, features),
                           .right = Transposed(features, units),
                           .result = Matrix(rows, units),
                           .bias = params.no_bias ? onednn::Desc() : Matrix(1, units),
                           .relu = params.relu},
                          forward_workspace_);
    if (params.relu) masked_offset_ = backward_workspace_.Reserve(setup.outputs[0].size_bytes());
    if (setup.needs_gradient[kData]) {
      data_gradient_ =
          MakeMatmul({Matrix(rows, units), Matrix(units, features), Matrix(rows, features)},
                     backward_workspace_);
    }
    if (setup.needs_gradient[kWeight]) {
      weight_gradient_ =
          MakeMatmul({Transposed(units, rows), Matrix(rows, features), Matrix(units, features)},
                     backward_workspace_);
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    forward_->Run({args.inputs[kData].memory, args.inputs[kWeight].memory, args.outputs[0].memory,
                   params_.no_bias ? nullptr : args.inputs[kBias].memory},
                  context.workspace);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float* dy = args.output_grads[0].data();
    if (params_.relu) {
      const float* y = args.outputs[0].data();
      float* masked = WorkspacePart(context.workspace, masked_offset_);
      ParallelElements(args.outputs[0].size(), [=](int64_t i) {
        const float gradient = dy[i];
        masked[i] = y[i] > 0 ? gradient : 0;
      });
      dy = masked;
    }
    if (!params_.no_bias && args.input_grads[kBias].wanted()) {
      SumColumns(dy, sizes_.rows, sizes_.units, args.input_grads[kBias].data());
    }
    if (data_gradient_) {
      data_gradient_->Run({dy, args.inputs[kWeight].memory, args.input_grads[kData].memory},
                          context.workspace);
    }
    if (weight_gradient_) {
      weight_gradient_->Run({dy, args.inputs[kData].memory, args.input_grads[kWeight].memory},
                            context.workspace);
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_workspace_.bytes(); }

 private:
  FullyConnectedParams params_;
  FullyConnectedSizes sizes_;
  WorkspaceLayout forward_workspace_;
  WorkspaceLayout backward_workspace_;
  int64_t masked_offset_ = 0;
  std::optional<onednn::Call> forward_;
  std::optional<onednn::Call> data_gradient_;
  std::optional<onednn::Call> weight_gradient_;
};

}  // namespace

void RegisterFullyConnectedCpu(Registry& registry) {
  registry.AddKernel<FullyConnectedParams, FullyConnectedCpu>(DeviceType::kCpu);
}

}  // namespace shoal
