#pragma once

#include "ops/heap.h"
#include "ops/numbers.h"
#include "ops/portable.h"
#include "ops/reduce.h"

namespace shoal {

struct ReduceTerm {
  using Kind = ReducePlan::Kind;

  SHOAL_KERNEL double operator()(At at) const {
    const double x = data[at.b];
    if (kind == Kind::kNorm2) return x * x;
    if (kind == Kind::kNorm1) return fabs(x);
    if (x != x && (kind == Kind::kNanSum || kind == Kind::kNanProduct))
      return kind == Kind::kNanProduct;
    return x;
  }

  // The result y's, by the input x. As in MXNet, every element that ties gets all the gradient.
  SHOAL_KERNEL float Slope(float x, float y) const {
    if (kind == Kind::kMax || kind == Kind::kMin) return x == y;
    if (kind == Kind::kNorm1) return x > 0 ? 1.0F : (x < 0 ? -1.0F : 0.0F);
    if (kind == Kind::kNorm2) return y == 0 ? 0 : x / y;
    if (kind != Kind::kProduct && x != x) return 0;
    return kind == Kind::kNanSum ? 1 : y / x;
  }

  Kind kind;
  const float* data;
};

template <class Device>
class ReduceKernel final : public PortableKernel<Device> {
 public:
  ReduceKernel(const ReducePlan& plan, const OperatorSetup& setup) : kind_(plan.kind) {
    RequireFloats(setup.inputs[0]);
    const Shape& data = setup.inputs[0].shape;
    const std::vector<Strided> views = {Strided(plan.kept).Broadcast(data), Strided(data)};
    loop_ = Loop(views);
    folding_ = Folding(views);
    using enum ReducePlan::Kind;
    if (kind_ == kProduct || kind_ == kNanProduct) reducer_.kind = Reducer::Kind::kProduct;
    if (kind_ == kMax) reducer_.kind = Reducer::Kind::kMax;
    if (kind_ == kMin) reducer_.kind = Reducer::Kind::kMin;
    if (kind_ == kMean) reducer_.scale = 1 / static_cast<double>(folding_.folded.size);
    reducer_.takes_root = kind_ == kNorm2;
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    Fold<Device>(context, folding_, reducer_, args.outputs[0].data(),
                 ReduceTerm{kind_, args.inputs[0].data()});
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const ReduceTerm term{kind_, args.inputs[0].data()};
    const float* y = args.outputs[0].data();
    const float* dy = args.output_grads[0].data();
    float* dx = args.input_grads[0].data();
    const auto scale = static_cast<float>(reducer_.scale);
    Device::ForEachAt(context.run, loop_, [=] SHOAL_KERNEL(At at) {
      dx[at.b] = dy[at.a] * (y == nullptr ? scale : term.Slope(term.data[at.b], y[at.a]));
    });
  }

  int64_t ForwardWorkspaceBytes() const override { return folding_.workspace_bytes(); }

 private:
  ReducePlan::Kind kind_;
  Reducer reducer_;
  Loop loop_;
  Folding folding_;
};

template <class Device>
class ExtremeKernel final : public PortableKernel<Device> {
 public:
  ExtremeKernel(const ExtremePlan& plan, const OperatorSetup& setup) : plan_(plan) {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const Lines lines = plan_.lines;
    const float sign = plan_.greatest ? 1 : -1;
    const float* data = args.inputs[0].data();
    float* positions = args.outputs[0].data();
    Device::ForEach(context.run, lines.count(), lines.length, [=] SHOAL_KERNEL(int64_t line) {
      const float* x = data + lines.Offset(line, 0);
      int64_t best = 0;
      for (int64_t i = 1; i < lines.length; ++i) {
        if (sign * x[i * lines.inner] > sign * x[best * lines.inner]) best = i;
      }
      positions[line] = static_cast<float>(best);
    });
  }

 private:
  ExtremePlan plan_;
};

template <class Device>
class RankKernel final : public PortableKernel<Device> {
 public:
  RankKernel(const RankPlan& plan, const OperatorSetup& setup)
      : plan_(plan), taken_{plan.lines.outer, plan.count, plan.lines.inner} {
    RequireFloats(setup.inputs[0]);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    using enum RankPlan::Result;
    const RankPlan plan = plan_;
    const Lines taken = taken_;
    const float* data = args.inputs[0].data();
    float* values =
        plan.result == kValues || plan.result == kBoth ? args.outputs[0].data() : nullptr;
    float* mask = plan.result == kMask ? args.outputs[0].data() : nullptr;
    const Numbers indices(plan.result == kIndices
                              ? args.outputs[0]
                              : (plan.result == kBoth ? args.outputs[1] : Tensor{}));
    auto* positions = args.outputs.back().data<int64_t>();
    auto* scratch = reinterpret_cast<int64_t*>(context.workspace);
    if (mask != nullptr) Device::Zero(context.run, args.outputs[0]);
    Device::ForEach(context.run, taken.count(), plan.lines.length * 8,
                    [=] SHOAL_KERNEL(int64_t line) {
                      const Lines lines = plan.lines;
                      int64_t* order = scratch + line * lines.length;
                      for (int64_t i = 0; i < lines.length; ++i) order[i] = i;
                      IndexHeap heap(data + lines.Offset(line, 0), lines.inner, plan.ascending,
                                     order, lines.length);
                      for (int64_t rank = 0; rank < taken.length; ++rank) {
                        const int64_t place = taken.Offset(line, rank);
                        positions[place] = heap.Pop();
                        if (values != nullptr)
                          values[place] = data[lines.Offset(line, positions[place])];
                        if (mask != nullptr) mask[lines.Offset(line, positions[place])] = 1;
                        if (indices) indices.Set(place, static_cast<double>(positions[place]));
                      }
                    });
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    this->ZeroGradients(context, args.input_grads);
    const float* dy = args.output_grads[0].data();
    if (dy == nullptr) return;
    const Lines lines = plan_.lines;
    const Lines taken = taken_;
    const auto* positions = args.outputs.back().data<int64_t>();
    float* dx = args.input_grads[0].data();
    Device::ForEach(context.run, args.output_grads[0].size(), 8, [=] SHOAL_KERNEL(int64_t i) {
      dx[lines.Offset(taken.LineOf(i), positions[i])] = dy[i];
    });
  }

  int64_t ForwardWorkspaceBytes() const override { return taken_.count() * plan_.lines.length * 8; }

 private:
  RankPlan plan_;
  Lines taken_;
};

template <class Device>
void AddReduceKernels(Registry& registry) {
  registry.AddKernel<ReducePlan, ReduceKernel<Device>>(Device::kType);
  registry.AddKernel<ExtremePlan, ExtremeKernel<Device>>(Device::kType);
  registry.AddKernel<RankPlan, RankKernel<Device>>(Device::kType);
}

}  // namespace shoal
