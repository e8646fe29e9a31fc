#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "ops/draws.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/portable.h"
#include "ops/sum.h"

namespace shoal {

// Calls use(function), as a constant if it is one of `Common`, so that the CPU's loop can be a
// vector loop. A GPU does not mind the switch.
template <class Device, auto... Common, class Function, class Use>
void WithFunction(Function function, const Use& use) {
  if constexpr (Device::kType == DeviceType::kCpu) {
    if (((function == Common && (use(std::integral_constant<Function, Common>()), true)) || ...)) {
      return;
    }
  }
  use(function);
}

template <class Device, class Function, class Body>
void ForEachOf(const OpContext& context, int64_t size, const Body& body) {
  if constexpr (std::is_enum_v<Function>) {
    Device::ForEach(context.run, size, 4, body);
  } else {
    Device::ForEachElement(context.run, size, body);
  }
}

template <class Device>
class UnaryKernel final : public PortableKernel<Device> {
 public:
  UnaryKernel(const UnaryPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Dispatch([&](auto function) { Apply(context, function, args.inputs[0], args.outputs[0]); });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    if (args.output_grads[0].memory == nullptr)
      return PortableKernel<Device>::Backward(context, args);
    Dispatch([&](auto function) { Differentiate(context, function, args); });
  }

  template <class Function>
  void Apply(const OpContext& context, Function function, const Tensor& in, const Tensor& out) {
    const float* x = in.data();
    float* y = out.data();
    const UnaryPlan plan = plan_;
    ForEachOf<Device, Function>(context, out.size(), [=] SHOAL_KERNEL(int64_t i) {
      y[i] = UnaryValue(function, x[i], plan.a, plan.b);
    });
  }

  template <class Function>
  void Differentiate(const OpContext& context, Function function, const BackwardArgs& args) {
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    // Whichever the operator has declared, or anything if the slope is constant.
    const float* kept =
        args.inputs[0].memory != nullptr ? args.inputs[0].data() : args.outputs[0].data();
    const float* x = kept != nullptr ? kept : dy;
    const UnaryPlan plan = plan_;
    ForEachOf<Device, Function>(context, args.input_grads[0].size(), [=] SHOAL_KERNEL(int64_t i) {
      dx[i] = dy[i] * UnarySlope(function, x[i], plan.a, plan.b);
    });
  }

 private:
  template <class Use>
  void Dispatch(const Use& use) const {
    using enum Unary;
    WithFunction<Device, kClip, kGelu, kLeaky, kRelu, kSigmoid, kTanh>(plan_.function, use);
  }

  UnaryPlan plan_;
};

template <class Device, class Use>
void WithBinary(Binary function, const Use& use) {
  WithFunction<Device, Binary::kAdd, Binary::kSub, Binary::kMul, Binary::kDiv>(function, use);
}

template <class Device>
class ScalarKernel final : public PortableKernel<Device> {
 public:
  ScalarKernel(const ScalarPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    WithBinary<Device>(plan_.function, [&](auto function) { Apply(context, function, args); });
  }

  template <class Function>
  void Apply(const OpContext& context, Function function, const ForwardArgs& args) {
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    const ScalarPlan plan = plan_;
    ForEachOf<Device, Function>(context, args.outputs[0].size(), [=] SHOAL_KERNEL(int64_t i) {
      const float value = x[i];
      y[i] = BinaryValue(function, plan.reversed ? plan.scalar : value,
                         plan.reversed ? value : plan.scalar);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float* dy = args.output_grads[0].data();
    if (dy == nullptr) return PortableKernel<Device>::Backward(context, args);
    const float* x = args.inputs[0].memory != nullptr ? args.inputs[0].data() : dy;
    float* dx = args.input_grads[0].data();
    const ScalarPlan plan = plan_;
    Device::ForEach(context.run, args.input_grads[0].size(), 1, [=] SHOAL_KERNEL(int64_t i) {
      dx[i] = dy[i] * (plan.reversed ? BinarySlope(plan.function, false, plan.scalar, x[i])
                                     : BinarySlope(plan.function, true, x[i], plan.scalar));
    });
  }

 private:
  ScalarPlan plan_;
};

// For a loop over (the operand, the other one, the output).
struct BinaryGradientTerm {
  SHOAL_KERNEL float operator()(At at) const {
    if (own == nullptr) return function == Binary::kSub && !is_lhs ? -dy[at.c] : dy[at.c];
    const float x = is_lhs ? own[at.a] : other[at.b];
    const float y = is_lhs ? other[at.b] : own[at.a];
    return dy[at.c] * BinarySlope(function, is_lhs, x, y);
  }

  Binary function;
  bool is_lhs;
  const float* own;  // These two are null for a sum or a difference.
  const float* other;
  const float* dy;
};

template <class Device>
class BinaryKernel final : public PortableKernel<Device> {
 public:
  BinaryKernel(const BinaryPlan& plan, const OperatorSetup& setup) : function_(plan.function) {
    RequireFloats(setup.inputs[0]);
    const Strided output(setup.outputs[0].shape);
    loop_ = Loop({plan.lhs, plan.rhs, output});
    foldings_ = {Folding({plan.lhs, plan.rhs, output}), Folding({plan.rhs, plan.lhs, output})};
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    WithBinary<Device>(function_, [&](auto function) { Apply(context, function, args); });
  }

  template <class Function>
  void Apply(const OpContext& context, Function function, const ForwardArgs& args) {
    const float* x = args.inputs[0].data();
    const float* y = args.inputs[1].data();
    float* z = args.outputs[0].data();
    if (args.inputs[0].size() == loop_.size && args.inputs[1].size() == loop_.size) {
      return ForEachOf<Device, Function>(context, loop_.size, [=] SHOAL_KERNEL(int64_t i) {
        z[i] = BinaryValue(function, x[i], y[i]);
      });
    }
    Device::ForEachAt(context.run, loop_, [=] SHOAL_KERNEL(At at) {
      z[at.c] = BinaryValue(function, x[at.a], y[at.b]);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float* dy = args.output_grads[0].data();
    if (dy == nullptr) return PortableKernel<Device>::Backward(context, args);
    for (const int side : {0, 1}) {
      float* gradient = args.input_grads[side].data();
      if (gradient == nullptr) continue;
      const BinaryGradientTerm term{function_, side == 0, args.inputs[side].data(),
                                    args.inputs[1 - side].data(), dy};
      const Folding& folding = foldings_[side];
      if (folding.folded.size > 1) {
        Fold<Device>(context, folding, {}, gradient, term);
      } else {
        Device::ForEachAt(context.run, folding.kept,
                          [=] SHOAL_KERNEL(At at) { gradient[at.a] = term(at); });
      }
    }
  }

  int64_t BackwardWorkspaceBytes() const override {
    return std::max(foldings_[0].workspace_bytes(), foldings_[1].workspace_bytes());
  }

 private:
  Binary function_;
  Loop loop_;
  std::array<Folding, 2> foldings_;
};

template <class Device>
class RandomLeakKernel final : public PortableKernel<Device> {
 public:
  RandomLeakKernel(const RandomLeakPlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const float* x = args.inputs[0].data();
    float* y = args.outputs[0].data();
    float* slopes = args.outputs[1].data();
    const RandomLeakPlan plan = plan_;
    const bool draws = context.is_train;
    const DrawSource source(context, args.outputs[0].spec->shape);
    Device::ForEach(context.run, args.outputs[0].size(), 8, [=] SHOAL_KERNEL(int64_t i) {
      const auto share = static_cast<float>(draws ? source.For(i).Uniform() : 0.5);
      slopes[i] = plan.lower + (plan.upper - plan.lower) * share;
      y[i] = BinaryValue(Binary::kPrelu, x[i], slopes[i]);
    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const float* x = args.inputs[0].data();
    const float* slopes = args.outputs[1].data();
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, args.input_grads[0].size(), 1,
                    [=] SHOAL_KERNEL(int64_t i) { dx[i] = x[i] > 0 ? dy[i] : dy[i] * slopes[i]; });
  }

 private:
  RandomLeakPlan plan_;
};

template <class Device>
class WhereKernel final : public PortableKernel<Device> {
 public:
  WhereKernel(const WherePlan& plan, const OperatorSetup& setup) : span_(plan.span) {
    RequireFloats(setup.inputs[1]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Choose(context, args.inputs[0], args.inputs[1].data(), args.inputs[2].data(), args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads.first(1));
    const float* dy = args.output_grads[0].data();
    if (args.input_grads[1].wanted())
      Choose(context, args.inputs[0], dy, nullptr, args.input_grads[1]);
    if (args.input_grads[2].wanted())
      Choose(context, args.inputs[0], nullptr, dy, args.input_grads[2]);
  }

  // Null stands for zeros.
  void Choose(const OpContext& context, const Tensor& condition, const float* x, const float* y,
              const Tensor& result) {
    const Numbers holds(condition);
    const int64_t span = span_;
    float* out = result.data();
    Device::ForEach(context.run, result.size(), 2, [=] SHOAL_KERNEL(int64_t i) {
      const float* chosen = holds[i / span] != 0 ? x : y;
      out[i] = chosen != nullptr ? chosen[i] : 0;
    });
  }

 private:
  int64_t span_;
};

template <class Device>
class SumKernel final : public PortableKernel<Device> {
 public:
  SumKernel(const SumPlan& /*plan*/, const OperatorSetup& setup) : terms_(setup.inputs.size()) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    std::ranges::transform(args.inputs, terms_.begin(), &Tensor::memory);
    SumInOrder(context.run, DType::kFloat32, args.outputs[0].size(), terms_,
               args.outputs[0].memory);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    for (const Tensor& gradient : args.input_grads) {
      if (gradient.wanted()) Device::Copy(context.run, args.output_grads[0], gradient);
    }
  }

 private:
  std::vector<const void*> terms_;
};

template <class Device>
class CastKernel final : public PortableKernel<Device> {
 public:
  CastKernel(const CastPlan& /*plan*/, const OperatorSetup& /*setup*/) {}

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Convert(context, args.inputs[0], args.outputs[0]);
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    if (args.output_grads[0].memory == nullptr)
      return PortableKernel<Device>::Backward(context, args);
    Convert(context, args.output_grads[0], args.input_grads[0]);
  }

  void Convert(const OpContext& context, const Tensor& source, const Tensor& target) {
    if (source.spec->dtype == target.spec->dtype) return Device::Copy(context.run, source, target);
    const Numbers from(source);
    const Numbers to(target);
    Device::ForEach(context.run, target.size(), 2,
                    [=] SHOAL_KERNEL(int64_t i) { to.Set(i, from[i]); });
  }
};

template <class Device>
void AddElementwiseKernels(Registry& registry) {
  registry.AddKernel<UnaryPlan, UnaryKernel<Device>>(Device::kType);
  registry.AddKernel<ScalarPlan, ScalarKernel<Device>>(Device::kType);
  registry.AddKernel<BinaryPlan, BinaryKernel<Device>>(Device::kType);
  registry.AddKernel<RandomLeakPlan, RandomLeakKernel<Device>>(Device::kType);
  registry.AddKernel<WherePlan, WhereKernel<Device>>(Device::kType);
  registry.AddKernel<SumPlan, SumKernel<Device>>(Device::kType);
  registry.AddKernel<CastPlan, CastKernel<Device>>(Device::kType);
}

}  // namespace shoal
