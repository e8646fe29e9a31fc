#include <algorithm>
#include <array>

#include "engine/rounding.h"
#include "ops/cpu_kernel.h"
#include "ops/large_product.h"
#include "ops/recurrence.h"
#include "ops/rnn.h"

// Time is cut into runs of steps. What does not depend on the state is one large product for each
// run, and a run's gates stay in the caches between those products and its steps.

namespace shoal {
namespace {

using enum RnnParams::Input;
using enum RnnParams::Output;

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kRunRows = 256;

class RnnCpu final : public Operator {
 public:
  RnnCpu(const RnnParams& params, const OperatorSetup& setup)
      : params_(params),
        layout_(params, setup.inputs[kData].shape),
        run_steps_(
            std::min(layout_.time, DivideUp(kRunRows, std::max<int64_t>(1, layout_.batch)))) {
    RequireFloat32(setup);
    // Both workspaces start alike.
    forward_workspace_.Reserve(Recurrence::PanelBytes(layout_));
    scratch_.input_products = forward_workspace_.Reserve(RunFloats() * kFloatBytes);
    scratch_.input_bias = forward_workspace_.Reserve(Height() * kFloatBytes);
    if (std::ranges::count(setup.needs_gradient, true) > 0) ReserveForBackward();
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const RnnPass pass{layout_, args.inputs, args.outputs, context};
    for (int64_t layer = 0; layer < layout_.layers; ++layer) {
      for (int64_t direction = 0; direction < layout_.directions; ++direction) {
        const Recurrence recurrence = RecurrenceOf(pass, layer, direction);
        Advance(pass, recurrence, layer, direction);
        if (params_.state_outputs) ShowStates(pass, recurrence, layout_.StateAt(layer, direction));
      }
      if (layer + 1 == layout_.layers || !layout_.Drops(context.is_train)) continue;
      const RnnMask mask(layout_, layer);
      ParallelItems(mask.blocks(), 32,
                    [mask, state = *context.step, node = context.node,
                     kept = pass.Saved<uint8_t>(layout_.SavedBy(layer).mask)](int64_t block) {
                      mask.DrawBlock(state, node, block, kept);
                    });
      Drop(pass, layer, pass.OutputOf(layer), pass.Saved(layout_.SavedBy(layer).dropped));
    }
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const RnnPass pass{layout_, args.inputs, args.outputs, context};
    const float* output_grad = args.output_grads[kOutput].data();
    for (int64_t layer = layout_.layers - 1; layer >= 0; --layer) {
      float* input_grad = nullptr;
      if (layer > 0) {
        input_grad = pass.Scratch(scratch_.between_layers[(layer - 1) % 2]);
      } else if (args.input_grads[kData].wanted()) {
        input_grad = args.input_grads[kData].data();
      }
      for (int64_t direction = 0; direction < layout_.directions; ++direction) {
        Differentiate(pass, args, layer, direction, output_grad, input_grad);
      }
      if (layer > 0 && layout_.Drops(context.is_train)) {
        Drop(pass, layer - 1, input_grad, input_grad);
      }
      output_grad = input_grad;
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_workspace_.bytes(); }

 private:
  // Offsets in the workspace. Forward has only the input's products and bias.
  struct Scratch {
    int64_t input_products;
    int64_t state_products;
    int64_t input_bias;
    int64_t state_bias;
    int64_t earlier_states;
    std::array<int64_t, 2> states;
    std::array<int64_t, 2> between_layers;
  };

  int64_t Height() const { return layout_.gates * layout_.units; }
  int64_t CountRuns() const { return DivideUp(layout_.time, std::max<int64_t>(1, run_steps_)); }
  Range StepsOf(int64_t run) const { return SplitEvenly(layout_.time, CountRuns(), run); }

  int64_t RunFloats() const { return run_steps_ * layout_.batch * Height(); }

  void ReserveForBackward() {
    WorkspaceLayout& workspace = backward_workspace_ = forward_workspace_;
    const auto floats = [&](int64_t count) { return workspace.Reserve(count * kFloatBytes); };
    const bool is_gru = params_.mode == RnnParams::Mode::kGru;
    scratch_.state_products = is_gru ? floats(RunFloats()) : scratch_.input_products;
    scratch_.state_bias = is_gru ? floats(Height()) : scratch_.input_bias;
    scratch_.earlier_states = floats(run_steps_ * layout_.batch * layout_.units);
    for (int64_t& state : scratch_.states) state = floats(layout_.batch * layout_.units);
    for (int64_t i = 0; i < std::min<int64_t>(layout_.layers - 1, 2); ++i) {
      scratch_.between_layers[i] = floats(layout_.rows() * layout_.OutputWidth());
    }
  }

  Recurrence RecurrenceOf(const RnnPass& pass, int64_t layer, int64_t direction) const {
    const float* parameters = pass.inputs[kParameters].data();
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    const int64_t state = layout_.StateAt(layer, direction);
    float* cells = pass.Saved(layout_.SavedBy(layer).cells +
                              direction * layout_.CellBytes() / layout_.directions);
    return {.layout = layout_,
            .mode = params_.mode,
            .reversed = direction == 1,
            .state_weights = parameters + at.state_weights,
            .state_bias = parameters + at.state_bias,
            .first_state = pass.inputs[kState].data() + state,
            .first_cell = params_.states() == 2 ? pass.inputs[kStateCell].data() + state : nullptr,
            .gates = cells,
            .memos = cells + layout_.rows() * Height(),
            .output = pass.OutputOf(layer) + direction * layout_.units,
            .panels = pass.Scratch(0)};
  }

  void Advance(const RnnPass& pass, const Recurrence& recurrence, int64_t layer,
               int64_t direction) const {
    const float* parameters = pass.inputs[kParameters].data();
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    const int64_t width = layout_.InputWidth(layer);
    float* products = pass.Scratch(scratch_.input_products);
    float* bias = pass.Scratch(scratch_.input_bias);
    const int64_t summed = params_.mode == RnnParams::Mode::kGru ? 2 * layout_.units : Height();
    for (int64_t i = 0; i < Height(); ++i) {
      bias[i] = parameters[at.input_bias + i] + (i < summed ? recurrence.state_bias[i] : 0);
    }
    PrepareForwards(recurrence);
    for (int64_t run = 0; run < CountRuns(); ++run) {
      const Range rows = recurrence.RowsOf(StepsOf(run));
      Multiply({.rows = rows.size(), .columns = Height(), .depth = width, .right_transposed = true},
               {.left = pass.InputOf(layer) + rows.begin * width,
                .right = parameters + at.input_weights,
                .result = products,
                .bias = bias});
      RunForwards(recurrence, products, StepsOf(run));
    }
  }

  void ShowStates(const RnnPass& pass, const Recurrence& recurrence, int64_t offset) const {
    for (int64_t sample = 0; sample < layout_.batch; ++sample) {
      const int64_t at = offset + sample * layout_.units;
      std::copy_n(recurrence.StateBefore(layout_.time, sample), layout_.units,
                  pass.outputs[kStateOutput].data() + at);
    }
    if (params_.states() == 1) return;
    CopyLastCells(recurrence, pass.outputs[kStateCellOutput].data() + offset);
  }

  void Drop(const RnnPass& pass, int64_t layer, const float* in, float* out) const {
    const auto* kept = pass.Saved<uint8_t>(layout_.SavedBy(layer).mask);
    const float scale = RnnMask(layout_, layer).KeptScale();
    ParallelElements(layout_.rows() * layout_.OutputWidth(),
                     [=](int64_t i) { out[i] = in[i] * (static_cast<float>(kept[i]) * scale); });
  }

  // Finds all of a direction's gradients. `input_grad` may be null, and the second direction adds.
  void Differentiate(const RnnPass& pass, const BackwardArgs& args, int64_t layer,
                     int64_t direction, const float* output_grad, float* input_grad) const {
    const Recurrence recurrence = RecurrenceOf(pass, layer, direction);
    const int64_t state_at = layout_.StateAt(layer, direction);
    const int64_t state_size = layout_.batch * layout_.units;
    for (int i = 0; i < params_.states(); ++i) {
      float* state = pass.Scratch(scratch_.states[i]);
      if (params_.state_outputs) {
        std::copy_n(args.output_grads[kStateOutput + i].data() + state_at, state_size, state);
      } else {
        std::fill_n(state, state_size, 0.0F);
      }
    }
    const RecurrenceGradients gradients{.output = output_grad + direction * layout_.units,
                                        .state = pass.Scratch(scratch_.states[0]),
                                        .cell = pass.Scratch(scratch_.states[1]),
                                        .input_products = pass.Scratch(scratch_.input_products),
                                        .state_products = pass.Scratch(scratch_.state_products),
                                        .input_bias = pass.Scratch(scratch_.input_bias),
                                        .state_bias = pass.Scratch(scratch_.state_bias)};
    std::fill_n(gradients.input_bias, Height(), 0.0F);
    std::fill_n(gradients.state_bias, Height(), 0.0F);
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    const int64_t width = layout_.InputWidth(layer);
    const Tensor& target = args.input_grads[kParameters];

    PrepareBackwards(recurrence);
    for (int64_t run = CountRuns() - 1; run >= 0; --run) {
      RunBackwards(recurrence, gradients, StepsOf(run));
      const Range rows = recurrence.RowsOf(StepsOf(run));
      if (input_grad != nullptr) {
        Multiply({.rows = rows.size(), .columns = width, .depth = Height()},
                 {gradients.input_products, pass.inputs[kParameters].data() + at.input_weights,
                  input_grad + rows.begin * width, direction > 0});
      }
      if (!target.wanted()) continue;
      const bool add = run + 1 < CountRuns();
      Multiply({.rows = Height(), .columns = width, .depth = rows.size(), .left_transposed = true},
               {gradients.input_products, pass.InputOf(layer) + rows.begin * width,
                target.data() + at.input_weights, add});
      Multiply({.rows = Height(),
                .columns = layout_.units,
                .depth = rows.size(),
                .left_transposed = true},
               {gradients.state_products, GatherEarlierStates(pass, recurrence, StepsOf(run)),
                target.data() + at.state_weights, add});
    }

    for (int i = 0; i < params_.states(); ++i) {
      const Tensor& state = args.input_grads[kState + i];
      if (!state.wanted()) continue;
      std::copy_n(pass.Scratch(scratch_.states[i]), state_size, state.data() + state_at);
    }
    if (!target.wanted()) return;
    std::copy_n(gradients.input_bias, Height(), target.data() + at.input_bias);
    std::copy_n(gradients.state_bias, Height(), target.data() + at.state_bias);
  }

  // The state that went into each row of the steps.
  const float* GatherEarlierStates(const RnnPass& pass, const Recurrence& r, Range steps) const {
    float* states = pass.Scratch(scratch_.earlier_states);
    const int64_t units = layout_.units;
    ParallelItems(steps.size(), layout_.batch * units, [&r, states, units, steps](int64_t step) {
      const int64_t order = steps.begin + step;
      const int64_t row = r.RowOf(order) - r.RowsOf(steps).begin;
      for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
        std::copy_n(r.StateBefore(order, sample), units, states + (row + sample) * units);
      }
    });
    return states;
  }

  RnnParams params_;
  RnnLayout layout_;
  int64_t run_steps_;  // At most.
  WorkspaceLayout forward_workspace_;
  WorkspaceLayout backward_workspace_;
  Scratch scratch_{};
};

}  // namespace

void RegisterRnnCpu(Registry& registry) { registry.AddKernel<RnnParams, RnnCpu>(DeviceType::kCpu); }

}  // namespace shoal
