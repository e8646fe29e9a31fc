#pragma once

#include <cstring>

#include "ops/draws.h"
#include "ops/numbers.h"
#include "ops/portable.h"
#include "ops/source.h"

namespace shoal {

template <class Device>
class FillKernel final : public PortableKernel<Device> {
 public:
  FillKernel(const FillPlan& plan, const OperatorSetup& /*setup*/) : plan_(plan) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const FillPlan plan = plan_;
    if (plan.start == 0 && plan.step == 0) return Device::Zero(context.run, args.outputs[0]);
    const Numbers output(args.outputs[0]);
    Device::ForEach(context.run, args.outputs[0].size(), 2, [=] SHOAL_KERNEL(int64_t i) {
      const int64_t steps = plan.repeat == 1 ? i : i / plan.repeat;
      output.Set(i, plan.start + plan.step * static_cast<double>(steps));
    });
  }

 private:
  FillPlan plan_;
};

template <class Device>
class EyeKernel final : public PortableKernel<Device> {
 public:
  EyeKernel(const EyePlan& plan, const OperatorSetup& /*setup*/) : plan_(plan) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const EyePlan plan = plan_;
    const Numbers output(args.outputs[0]);
    Device::ForEach(context.run, args.outputs[0].size(), 4, [=] SHOAL_KERNEL(int64_t i) {
      output.Set(i, i % plan.columns - i / plan.columns == plan.diagonal ? 1 : 0);
    });
  }

 private:
  EyePlan plan_;
};

SHOAL_KERNEL inline double DrawFrom(RandomPlan::Law law, double a, double b, Draws draws) {
  using Law = RandomPlan::Law;
  switch (law) {
    case Law::kUniform:
      // Few enough bits that float32 does not round up to 1.
      return a + (b - a) * static_cast<double>(draws.Bits() >> 40U) * 0x1p-24;
    case Law::kNormal:
      return a + b * draws.Normal();
    case Law::kExponential:
      return -log(draws.Uniform()) / a;
    case Law::kGamma:
      return draws.Gamma(a) * b;
    case Law::kPoisson:
      return draws.Poisson(a);
    case Law::kNegativeBinomial:
      return draws.Poisson(draws.Gamma(a) * (1 - b) / b);
    case Law::kGeneralizedNegativeBinomial:
      return draws.Poisson(b == 0 ? a : draws.Gamma(1 / b) * a * b);
    case Law::kInteger:
      return a + static_cast<double>(draws.Bits() % static_cast<uint64_t>(b - a));
  }
  return 0;
}

template <class Device>
class RandomKernel final : public PortableKernel<Device> {
 public:
  RandomKernel(const RandomPlan& plan, const OperatorSetup& /*setup*/) : plan_(plan) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const RandomPlan plan = plan_;
    const int64_t size = args.outputs[0].size();
    const Numbers output(args.outputs[0]);
    const Numbers a(args.inputs.empty() ? Tensor{} : args.inputs.front());
    const Numbers b(args.inputs.empty() ? Tensor{} : args.inputs.back());
    const int64_t run = args.inputs.empty() ? size : size / args.inputs[0].size();
    const DrawSource source(context, args.outputs[0].spec->shape);
    Device::ForEach(context.run, size, 32, [=] SHOAL_KERNEL(int64_t i) {
      output.Set(
          i, DrawFrom(plan.law, a ? a[i / run] : plan.a, b ? b[i / run] : plan.b, source.For(i)));
    });
  }

 private:
  RandomPlan plan_;
};

template <class Device>
class MultinomialKernel final : public PortableKernel<Device> {
 public:
  MultinomialKernel(const MultinomialPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const MultinomialPlan plan = plan_;
    const float* data = args.inputs[0].data();
    const Numbers indices(args.outputs[0]);
    float* logarithms = args.outputs.size() > 1 ? args.outputs[1].data() : nullptr;
    const DrawSource source(context, args.outputs[0].spec->shape);
    Device::ForEach(context.run, args.outputs[0].size(), plan.classes, [=] SHOAL_KERNEL(int64_t i) {
      const float* chances = data + i / plan.draws * plan.classes;
      double left = source.For(i).Uniform();
      // If rounding leaves the sum short of 1, the last class with a chance gets the rest.
      int64_t drawn = 0;
      for (int64_t k = 0; k < plan.classes && left > 0; left -= chances[k++]) {
        if (chances[k] > 0) drawn = k;
      }
      indices.Set(i, static_cast<double>(drawn));
      if (logarithms != nullptr) logarithms[i] = logf(chances[drawn]);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads);
    if (args.output_grads.size() == 1) return;
    const MultinomialPlan plan = plan_;
    const float* data = args.inputs[0].data();
    const float* dy = args.output_grads[1].data();
    const Numbers indices(args.outputs[0]);
    float* dx = args.input_grads[0].data();
    Device::Scatter(context.run, /*ordered=*/true, args.inputs[0].size() / plan.classes, plan.draws,
                    [=] SHOAL_KERNEL(int64_t row, int64_t draw) {
                      const int64_t i = row * plan.draws + draw;
                      const int64_t drawn = row * plan.classes + indices.Whole(i);
                      Device::Add(dx + drawn, dy[i] / data[drawn]);
                    });
  }

 private:
  MultinomialPlan plan_;
};

template <class Device>
class ShuffleKernel final : public PortableKernel<Device> {
 public:
  ShuffleKernel(const ShufflePlan& /*plan*/, const OperatorSetup& setup)
      : rows_(setup.inputs[0].shape[0]) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const int64_t rows = rows_;
    auto* order = reinterpret_cast<int64_t*>(context.workspace);
    const DrawSource source(context, {rows});
    Device::ForEach(context.run, 1, rows, [=] SHOAL_KERNEL(int64_t /*only*/) {
      for (int64_t i = 0; i < rows; ++i) {
        const auto other = static_cast<int64_t>(source.For(i).Bits() % (i + 1));
        order[i] = other < i ? order[other] : i;
        order[other] = i;
      }
    });
    const auto* in = args.inputs[0].data<std::byte>();
    auto* out = args.outputs[0].data<std::byte>();
    const int64_t row_bytes = args.inputs[0].spec->size_bytes() / rows;
    Device::ForEach(context.run, rows, row_bytes, [=] SHOAL_KERNEL(int64_t row) {
      memcpy(out + row * row_bytes, in + order[row] * row_bytes, row_bytes);
    });
  }

  int64_t ForwardWorkspaceBytes() const override { return rows_ * 8; }

 private:
  int64_t rows_;
};

template <class Device>
void AddSourceKernels(Registry& registry) {
  registry.AddKernel<FillPlan, FillKernel<Device>>(Device::kType);
  registry.AddKernel<EyePlan, EyeKernel<Device>>(Device::kType);
  registry.AddKernel<RandomPlan, RandomKernel<Device>>(Device::kType);
  registry.AddKernel<MultinomialPlan, MultinomialKernel<Device>>(Device::kType);
  registry.AddKernel<ShufflePlan, ShuffleKernel<Device>>(Device::kType);
}

}  // namespace shoal
