#pragma once

#include <algorithm>

#include "ops/portable.h"
#include "ops/view.h"

namespace shoal {

template <class Device>
class ViewKernel final : public PortableKernel<Device> {
 public:
  ViewKernel(const ViewPlan& plan, const OperatorSetup& setup) : shown_(setup.inputs.size()) {
    for (const ViewPlan::Move& move : plan.moves) {
      const Step& step =
          steps_.emplace_back(Step{move.input, move.output, move.adds, Loop({move.from, move.to}),
                                   Folding({move.from, move.to})});
      shown_[move.input] += step.folding.kept.size;
      workspace_bytes_ = std::max(workspace_bytes_, step.folding.workspace_bytes());
      if (move.adds || (setup.needs_gradient[move.input] && step.folding.folded.size > 1)) {
        RequireFloats(setup.inputs[move.input]);
      }
    }
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    for (const Step& step : steps_) {
      const Tensor& output = args.outputs[step.output];
      if (!step.adds) {
        Exchange(context, step.loop, args.inputs[step.input], output, /*forward=*/true);
        continue;
      }
      const float* x = args.inputs[step.input].data();
      float* y = output.data();
      Device::ForEachAt(context.run, step.loop, [=] SHOAL_KERNEL(At at) { y[at.b] += x[at.a]; });
    }
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    for (size_t input = 0; input < shown_.size(); ++input) {
      const Tensor& dx = args.input_grads[input];
      if (dx.wanted() && shown_[input] < dx.size()) Device::Zero(context.run, dx);
    }
    for (const Step& step : steps_) {
      const Tensor& dx = args.input_grads[step.input];
      const Tensor& dy = args.output_grads[step.output];
      if (!dx.wanted()) continue;
      if (step.folding.folded.size > 1) {
        Fold<Device>(context, step.folding, {}, dx.data(), SecondView{dy.data()});
      } else {
        Exchange(context, step.loop, dx, dy, /*forward=*/false);
      }
    }
  }

  int64_t BackwardWorkspaceBytes() const override { return workspace_bytes_; }

  template <class Word>
  static void Move(const OpContext& context, const Loop& loop, Word* input, Word* output,
                   bool forward) {
    Device::ForEachAt(context.run, loop, [=] SHOAL_KERNEL(At at) {
      if (forward) {
        output[at.b] = input[at.a];
      } else {
        input[at.a] = output[at.b];
      }
    });
  }

 private:
  struct Step {
    int input;
    int output;
    bool adds;
    Loop loop;
    Folding folding;
  };

  static void Exchange(const OpContext& context, const Loop& loop, const Tensor& input,
                       const Tensor& output, bool forward) {
    const auto move = [&]<class Word>(Word) {
      Move(context, loop, input.data<Word>(), output.data<Word>(), forward);
    };
    const int64_t bytes = SizeOf(input.spec->dtype);
    if (bytes == 4) return move(uint32_t{});
    if (bytes == 8) return move(uint64_t{});
    return bytes == 2 ? move(uint16_t{}) : move(uint8_t{});
  }

  std::vector<Step> steps_;
  std::vector<int64_t> shown_;  // By input: how many of its elements reach an output.
  int64_t workspace_bytes_ = 0;
};

template <class Device>
void AddViewKernels(Registry& registry) {
  registry.AddKernel<ViewPlan, ViewKernel<Device>>(Device::kType);
}

}  // namespace shoal
