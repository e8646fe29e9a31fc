#include <array>

#include "engine/rounding.h"
#include "ops/cpu_kernel.h"
#include "ops/fully_connected.h"
#include "ops/large_product.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

using enum FullyConnectedParams::Input;

// Sums element(index) down each column of a matrix. `sums` may be null.
template <class Element>
void SumColumns(int64_t rows, int64_t columns, float* sums, const Element& element) {
  constexpr int kStrip = 64;
  ParallelItems(DivideUp(columns, kStrip), rows * kStrip, [=](int64_t strip) {
    const int64_t start = strip * kStrip;
    const auto sum_lanes = [&]<int Width>(int64_t first) {
      std::array<float, Width> total{};
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t index = row * columns + start + first;
#pragma omp simd
        for (int lane = 0; lane < Width; ++lane) total[lane] += element(index + lane);
      }
      if (sums != nullptr) std::copy(total.begin(), total.end(), sums + start + first);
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
    if (params.relu) backward_workspace_.Reserve(setup.outputs[0].size_bytes());
  }

  void Forward(const OpContext& /*context*/, const ForwardArgs& args) override {
    const auto [units, features, rows] = sizes_;
    Multiply({.rows = rows, .columns = units, .depth = features, .right_transposed = true},
             {.left = args.inputs[kData].data(),
              .right = args.inputs[kWeight].data(),
              .result = args.outputs[0].data(),
              .bias = params_.no_bias ? nullptr : args.inputs[kBias].data(),
              .relu = params_.relu});
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const auto [units, features, rows] = sizes_;
    const bool for_bias = !params_.no_bias && args.input_grads[kBias].wanted();
    float* bias_grad = for_bias ? args.input_grads[kBias].data() : nullptr;
    const float* dy = args.output_grads[0].data();
    if (params_.relu) {
      const float* y = args.outputs[0].data();
      float* masked = WorkspacePart(context.workspace, 0);
      SumColumns(rows, units, bias_grad, [=](int64_t i) {
        const float gradient = dy[i];
        return masked[i] = y[i] > 0 ? gradient : 0;
      });
      dy = masked;
    } else if (for_bias) {
      SumColumns(rows, units, bias_grad, [=](int64_t i) { return dy[i]; });
    }
    if (const Tensor& dx = args.input_grads[kData]; dx.wanted()) {
      Multiply({.rows = rows, .columns = features, .depth = units},
               {dy, args.inputs[kWeight].data(), dx.data()});
    }
    if (const Tensor& dw = args.input_grads[kWeight]; dw.wanted()) {
      Multiply({.rows = units, .columns = features, .depth = rows, .left_transposed = true},
               {dy, args.inputs[kData].data(), dw.data()});
    }
  }

  int64_t BackwardWorkspaceBytes() const override { return backward_workspace_.bytes(); }

 private:
  FullyConnectedParams params_;
  FullyConnectedSizes sizes_;
  WorkspaceLayout backward_workspace_;
};

}  // namespace

void RegisterFullyConnectedCpu(Registry& registry) {
  registry.AddKernel<FullyConnectedParams, FullyConnectedCpu>(DeviceType::kCpu);
}

}  // namespace shoal
