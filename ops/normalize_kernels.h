#pragma once

#include "ops/index.h"
#include "ops/normalize.h"
#include "ops/numbers.h"
#include "ops/portable.h"

namespace shoal {

template <class Device>
class SoftmaxKernel final : public PortableKernel<Device> {
 public:
  SoftmaxKernel(const SoftmaxPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const SoftmaxPlan plan = plan_;
    const Lines lines = plan.lines;
    const Numbers lengths(args.inputs.size() > 1 ? args.inputs[1] : Tensor{});
    const float* data = args.inputs[0].data();
    float* output = args.outputs[0].data();
    Device::ForEach(context.run, lines.count(), lines.length * 8, [=] SHOAL_KERNEL(int64_t line) {
      const float* x = data + lines.Offset(line, 0);
      float* y = output + lines.Offset(line, 0);
      const int64_t end = UsedEnd(lines, lengths, line);
      float largest = -INFINITY;
      for (int64_t i = 0; i < end; i += lines.inner) largest = fmaxf(largest, x[i] * plan.scale);
      double sum = 0;
      for (int64_t i = 0; i < end; i += lines.inner) {
        const float shifted = x[i] * plan.scale - largest;
        const float power = expf(shifted);
        y[i] = plan.logarithmic ? shifted : power;
        sum += power;
      }
      const auto total = static_cast<float>(plan.logarithmic ? log(sum) : sum);
      for (int64_t i = 0; i < lines.length * lines.inner; i += lines.inner) {
        y[i] = i >= end ? 0 : (plan.logarithmic ? y[i] - total : y[i] / total);
      }
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads.subspan(1));
    float* data_gradient = args.input_grads[0].data();
    if (data_gradient == nullptr) return;
    const SoftmaxPlan plan = plan_;
    const Lines lines = plan.lines;
    const Numbers lengths(args.inputs.size() > 1 ? args.inputs[1] : Tensor{});
    const float* output = args.outputs[0].data();
    const float* output_gradient = args.output_grads[0].data();
    Device::ForEach(context.run, lines.count(), lines.length * 4, [=] SHOAL_KERNEL(int64_t line) {
      const float* y = output + lines.Offset(line, 0);
      const float* dy = output_gradient + lines.Offset(line, 0);
      float* dx = data_gradient + lines.Offset(line, 0);
      const int64_t end = UsedEnd(lines, lengths, line);
      double sum = 0;
      for (int64_t i = 0; i < end; i += lines.inner) sum += plan.logarithmic ? dy[i] : dy[i] * y[i];
      const auto total = static_cast<float>(sum);
      for (int64_t i = 0; i < lines.length * lines.inner; i += lines.inner) {
        const float gradient =
            plan.logarithmic ? dy[i] - expf(y[i]) * total : y[i] * (dy[i] - total);
        dx[i] = i < end ? gradient * plan.scale : 0;
      }
    });
  }

  SHOAL_KERNEL static int64_t UsedEnd(const Lines& lines, const Numbers& lengths, int64_t line) {
    return (lengths ? Confine(lengths.Whole(line), lines.length + 1, false) : lines.length) *
           lines.inner;
  }

 private:
  SoftmaxPlan plan_;
};

template <class Device>
class InstanceNormKernel final : public PortableKernel<Device> {
 public:
  InstanceNormKernel(const InstanceNormPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const InstanceNormPlan plan = plan_;
    const int64_t size = plan.lines.length;
    const float* x = args.inputs[0].data();
    const float* gamma = args.inputs[1].data();
    const float* beta = args.inputs[2].data();
    float* y = args.outputs[0].data();
    float* mean = args.outputs[1].data();
    float* inverse_std = args.outputs[2].data();
    Device::ForEach(context.run, plan.lines.count(), size, [=] SHOAL_KERNEL(int64_t line) {
      double sum = 0;
      double squares = 0;
      for (int64_t i = line * size; i < (line + 1) * size; ++i) {
        const double distance = x[i] - x[line * size];
        sum += distance;
        squares += distance * distance;
      }
      mean[line] = static_cast<float>(x[line * size] + sum / size);
      inverse_std[line] =
          static_cast<float>(1 / sqrt(fmax(squares - sum * sum / size, 0.0) / size + plan.eps));
    });
    Device::ForEach(context.run, args.outputs[0].size(), 2, [=] SHOAL_KERNEL(int64_t i) {
      const int64_t line = i / size;
      y[i] = (x[i] - mean[line]) * inverse_std[line] * gamma[line % plan.channels] +
             beta[line % plan.channels];
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const int64_t size = plan_.lines.length;
    const int64_t lines = plan_.lines.count();
    const int64_t channels = plan_.channels;
    const float* x = args.inputs[0].data();
    const float* gamma = args.inputs[1].data();
    const float* mean = args.outputs[1].data();
    const float* inverse_std = args.outputs[2].data();
    const float* dy = args.output_grads[0].data();
    auto* sums = reinterpret_cast<float*>(context.workspace);
    float* dots = sums + lines;
    Device::ForEach(context.run, lines, size, [=] SHOAL_KERNEL(int64_t line) {
      double sum = 0;
      double dot = 0;
      for (int64_t i = line * size; i < (line + 1) * size; ++i) {
        sum += dy[i];
        dot += dy[i] * (x[i] - mean[line]);
      }
      sums[line] = static_cast<float>(sum);
      dots[line] = static_cast<float>(dot * inverse_std[line]);
    });
    for (const int input : {1, 2}) {
      float* gradient = args.input_grads[input].data();
      const float* parts = input == 1 ? dots : sums;
      Device::ForEach(context.run, gradient != nullptr ? channels : 0, 1,
                      [=] SHOAL_KERNEL(int64_t c) {
                        gradient[c] = 0;
                        for (int64_t line = c; line < lines; line += channels)
                          gradient[c] += parts[line];
                      });
    }
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, dx != nullptr ? lines * size : 0, 2, [=] SHOAL_KERNEL(int64_t i) {
      const int64_t line = i / size;
      const float through_statistics =
          sums[line] + (x[i] - mean[line]) * inverse_std[line] * dots[line];
      dx[i] = (dy[i] - through_statistics / size) * inverse_std[line] * gamma[line % channels];
    });
  }

  int64_t BackwardWorkspaceBytes() const override { return plan_.lines.count() * 8; }

 private:
  InstanceNormPlan plan_;
};

template <class Device>
class L2NormKernel final : public PortableKernel<Device> {
 public:
  L2NormKernel(const L2NormPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Lines lines = plan_.lines;
    const float eps = plan_.eps;
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    float* norms = args.outputs[1].data();
    Device::ForEach(context.run, lines.count(), lines.length, [=] SHOAL_KERNEL(int64_t line) {
      const int64_t end = lines.Offset(line, lines.length);
      double sum = eps;
      for (int64_t i = lines.Offset(line, 0); i < end; i += lines.inner) sum += double{x[i]} * x[i];
      norms[line] = static_cast<float>(sqrt(sum));
      for (int64_t i = lines.Offset(line, 0); i < end; i += lines.inner) y[i] = x[i] / norms[line];
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const Lines lines = plan_.lines;
    const float* y = args.outputs[0].data();
    const float* norms = args.outputs[1].data();
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, lines.count(), lines.length, [=] SHOAL_KERNEL(int64_t line) {
      const int64_t end = lines.Offset(line, lines.length);
      double dot = 0;
      for (int64_t i = lines.Offset(line, 0); i < end; i += lines.inner) dot += dy[i] * y[i];
      for (int64_t i = lines.Offset(line, 0); i < end; i += lines.inner) {
        dx[i] = (dy[i] - y[i] * static_cast<float>(dot)) / norms[line];
      }
    });
  }

 private:
  L2NormPlan plan_;
};

template <class Device>
class ResponseNormKernel final : public PortableKernel<Device> {
 public:
  ResponseNormKernel(const ResponseNormPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const ResponseNormPlan plan = plan_;
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    float* base = args.outputs[1].data();
    Device::ForEach(context.run, args.outputs[0].size(), 16, [=] SHOAL_KERNEL(int64_t i) {
      base[i] =
          plan.knorm + plan.alpha * WindowMean(plan, i, [&](int64_t j) { return x[j] * x[j]; });
      y[i] = x[i] * powf(base[i], -plan.beta);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const ResponseNormPlan plan = plan_;
    const float* x = args.inputs[0].data();
    const float* y = args.outputs[0].data();
    const float* base = args.outputs[1].data();
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, args.input_grads[0].size(), 16, [=] SHOAL_KERNEL(int64_t i) {
      const float through_bases =
          WindowMean(plan, i, [&](int64_t j) { return dy[j] * y[j] / base[j]; });
      dx[i] = dy[i] * powf(base[i], -plan.beta) - 2 * plan.alpha * plan.beta * x[i] * through_bases;
    });
  }

  // Channels beyond the ends count as 0.
  template <class Term>
  SHOAL_KERNEL static float WindowMean(const ResponseNormPlan& plan, int64_t i, const Term& term) {
    const int64_t centre = plan.lines.PositionOf(i);
    const int64_t last = Confine(centre + plan.window / 2, plan.lines.length, false);
    float sum = 0;
    for (int64_t c = Confine(centre - plan.window / 2, plan.lines.length, false); c <= last; ++c) {
      sum += term(i + (c - centre) * plan.lines.inner);
    }
    return sum / static_cast<float>(plan.window);
  }

 private:
  ResponseNormPlan plan_;
};

template <class Device>
void AddNormalizeKernels(Registry& registry) {
  registry.AddKernel<SoftmaxPlan, SoftmaxKernel<Device>>(Device::kType);
  registry.AddKernel<InstanceNormPlan, InstanceNormKernel<Device>>(Device::kType);
  registry.AddKernel<L2NormPlan, L2NormKernel<Device>>(Device::kType);
  registry.AddKernel<ResponseNormPlan, ResponseNormKernel<Device>>(Device::kType);
}

}  // namespace shoal
