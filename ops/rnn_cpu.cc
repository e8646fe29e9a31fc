#include <algorithm>
#include <array>
#include <functional>

#include "engine/rounding.h"
#include "ops/cpu_kernel.h"
#include "ops/index.h"
#include "ops/large_product.h"
#include "ops/numbers.h"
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

Shape EmbeddedShape(const RnnParams& params, const OperatorSetup& setup) {
  const Shape& data = setup.inputs[kData].shape;
  return params.embeds ? Shape{data[0], data[1], setup.inputs.back().shape[1]} : data;
}

class RnnCpu final : public Operator {
 public:
  RnnCpu(const RnnParams& params, const OperatorSetup& setup)
      : params_(params),
        layout_(params, EmbeddedShape(params, setup)),
        vocabulary_(params.embeds ? setup.inputs.back().shape[0] : 0),
        run_steps_(
            std::min(layout_.time, DivideUp(kRunRows, std::max<int64_t>(1, layout_.batch)))) {
    OperatorSetup floats = setup;
    if (params.embeds) {
      RequireExactIndices("data", setup.inputs[kData].dtype, vocabulary_);
      floats.inputs[kData].dtype = DType::kFloat32;
    }
    RequireFloat32(floats);
    // Both workspaces start alike.
    forward_workspace_.Reserve(Recurrence::PanelBytes(layout_));
    scratch_.input_products = forward_workspace_.Reserve(RunFloats() * kFloatBytes);
    scratch_.input_bias = forward_workspace_.Reserve(Height() * kFloatBytes);
    if (params.embeds) {
      scratch_.tokens = forward_workspace_.Reserve(layout_.rows() * int64_t{sizeof(int64_t)});
      scratch_.token_products = forward_workspace_.Reserve(vocabulary_ * Height() * kFloatBytes);
    }
    if (std::ranges::count(setup.needs_gradient, true) > 0) ReserveForBackward();
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const RnnPass pass{layout_, args.inputs, args.outputs, context};
    if (params_.embeds) ReadTokens(pass);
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
    if (params_.embeds) ReadTokens(pass);
    const Tensor& first_input = params_.embeds ? args.input_grads.back() : args.input_grads[kData];
    const float* output_grad = args.output_grads[kOutput].data();
    for (int64_t layer = layout_.layers - 1; layer >= 0; --layer) {
      float* input_grad = nullptr;
      if (layer > 0) {
        input_grad = pass.Scratch(scratch_.between_layers[(layer - 1) % 2]);
      } else if (first_input.wanted()) {
        input_grad = first_input.data();
      }
      for (int64_t direction = 0; direction < layout_.directions; ++direction) {
        Differentiate(pass, args, layer, direction, output_grad, input_grad);
      }
      if (layer > 0 && layout_.Drops(context.is_train)) {
        Drop(pass, layer - 1, input_grad, input_grad);
      }
      output_grad = input_grad;
    }
    if (const Tensor& tokens = args.input_grads[kData]; params_.embeds && tokens.wanted()) {
      ZeroBytes(tokens.memory, tokens.spec->size_bytes());
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_workspace_.bytes(); }
  int64_t BackwardWorkspaceBytes() const override { return backward_workspace_.bytes(); }

 private:
  // Offsets in the workspace. Forward has only the input's products and bias, and the tokens'.
  struct Scratch {
    int64_t input_products;
    int64_t state_products;
    int64_t input_bias;
    int64_t state_bias;
    int64_t tokens;
    int64_t token_products;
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

  void ReadTokens(const RnnPass& pass) const {
    const Numbers given(pass.inputs[kData]);
    auto* tokens = pass.Scratch<int64_t>(scratch_.tokens);
    for (int64_t row = 0; row < layout_.rows(); ++row) {
      tokens[row] = Confine(given.Whole(row), vocabulary_, false);
    }
  }

  Recurrence RecurrenceOf(const RnnPass& pass, int64_t layer, int64_t direction) const {
    const float* parameters = pass.inputs[kParameters].data();
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    const int64_t state = layout_.StateAt(layer, direction);
    float* cells = pass.Saved(layout_.SavedBy(layer).cells +
                              direction * layout_.CellBytes() / layout_.directions);
    return {
        .layout = layout_,
        .mode = params_.mode,
        .reversed = direction == 1,
        .state_weights = parameters + at.state_weights,
        .state_bias = parameters + at.state_bias,
        .first_state = pass.inputs[kState].data() + state,
        .first_cell = params_.states() == 2 ? pass.inputs[kStateCell].data() + state : nullptr,
        .gates = cells,
        .memos = cells + layout_.rows() * Height(),
        .output = pass.OutputOf(layer) + direction * layout_.units,
        .panels = pass.Scratch(0),
        .tokens = params_.embeds && layer == 0 ? pass.Scratch<int64_t>(scratch_.tokens) : nullptr,
        // Forward has no other use for this in a layer with tokens.
        .gathered = pass.Scratch(scratch_.input_products)};
  }

  void Advance(const RnnPass& pass, const Recurrence& recurrence, int64_t layer,
               int64_t direction) const {
    const float* parameters = pass.inputs[kParameters].data();
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    const int64_t width = layout_.InputWidth(layer);
    float* bias = pass.Scratch(scratch_.input_bias);
    const int64_t summed = params_.mode == RnnParams::Mode::kGru ? 2 * layout_.units : Height();
    for (int64_t i = 0; i < Height(); ++i) {
      bias[i] = parameters[at.input_bias + i] + (i < summed ? recurrence.state_bias[i] : 0);
    }
    const auto multiply = [&](const float* input, int64_t rows, int64_t result) {
      Multiply({.rows = rows, .columns = Height(), .depth = width, .right_transposed = true},
               {.left = input,
                .right = parameters + at.input_weights,
                .result = pass.Scratch(result),
                .bias = bias});
      return pass.Scratch(result);
    };
    PrepareForwards(recurrence);
    if (recurrence.tokens != nullptr) {
      const float* table = pass.inputs.back().data();
      return RunForwards(recurrence, multiply(table, vocabulary_, scratch_.token_products),
                         {0, layout_.time});
    }
    for (int64_t run = 0; run < CountRuns(); ++run) {
      const Range rows = recurrence.RowsOf(StepsOf(run));
      const float* input = pass.InputOf(layer) + rows.begin * width;
      RunForwards(recurrence, multiply(input, rows.size(), scratch_.input_products), StepsOf(run));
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

  // Where Backward begins a direction: the last states' gradients, and sums of zero.
  RecurrenceGradients StartGradients(const RnnPass& pass, const BackwardArgs& args,
                                     int64_t state_at, const float* output_grad) const {
    const int64_t state_size = layout_.batch * layout_.units;
    for (int i = 0; i < params_.states(); ++i) {
      float* state = pass.Scratch(scratch_.states[i]);
      if (params_.state_outputs) {
        std::copy_n(args.output_grads[kStateOutput + i].data() + state_at, state_size, state);
      } else {
        std::fill_n(state, state_size, 0.0F);
      }
    }
    const RecurrenceGradients gradients{.output = output_grad,
                                        .state = pass.Scratch(scratch_.states[0]),
                                        .cell = pass.Scratch(scratch_.states[1]),
                                        .input_products = pass.Scratch(scratch_.input_products),
                                        .state_products = pass.Scratch(scratch_.state_products),
                                        .input_bias = pass.Scratch(scratch_.input_bias),
                                        .state_bias = pass.Scratch(scratch_.state_bias),
                                        .token_products = pass.Scratch(scratch_.token_products)};
    std::fill_n(gradients.input_bias, Height(), 0.0F);
    std::fill_n(gradients.state_bias, Height(), 0.0F);
    return gradients;
  }

  // Finds all of a direction's gradients. `input_grad` is the table's if the layer has tokens. It
  // may be null, and the second direction adds.
  void Differentiate(const RnnPass& pass, const BackwardArgs& args, int64_t layer,
                     int64_t direction, const float* output_grad, float* input_grad) const {
    const Recurrence recurrence = RecurrenceOf(pass, layer, direction);
    const int64_t state_at = layout_.StateAt(layer, direction);
    const RecurrenceGradients gradients =
        StartGradients(pass, args, state_at, output_grad + direction * layout_.units);
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    const int64_t width = layout_.InputWidth(layer);
    const Tensor& target = args.input_grads[kParameters];
    // `products` is the gradient of those rows' products with the input's weights.
    const auto differentiate_input = [&](const float* products, const float* input, Range rows,
                                         bool add) {
      if (input_grad != nullptr) {
        Multiply({.rows = rows.size(), .columns = width, .depth = Height()},
                 {products, pass.inputs[kParameters].data() + at.input_weights,
                  input_grad + rows.begin * width, direction > 0});
      }
      if (!target.wanted()) return;
      Multiply({.rows = Height(), .columns = width, .depth = rows.size(), .left_transposed = true},
               {products, input + rows.begin * width, target.data() + at.input_weights, add});
    };

    if (recurrence.tokens != nullptr) {
      std::fill_n(gradients.token_products, vocabulary_ * Height(), 0.0F);
    }
    PrepareBackwards(recurrence);
    for (int64_t run = CountRuns() - 1; run >= 0; --run) {
      RunBackwards(recurrence, gradients, StepsOf(run));
      const Range rows = recurrence.RowsOf(StepsOf(run));
      const bool add = run + 1 < CountRuns();
      if (recurrence.tokens == nullptr) {
        differentiate_input(gradients.input_products, pass.InputOf(layer), rows, add);
      }
      if (!target.wanted()) continue;
      Multiply({.rows = Height(),
                .columns = layout_.units,
                .depth = rows.size(),
                .left_transposed = true},
               {gradients.state_products, GatherEarlierStates(pass, recurrence, StepsOf(run)),
                target.data() + at.state_weights, add});
    }
    if (recurrence.tokens != nullptr) {
      differentiate_input(gradients.token_products, pass.inputs.back().data(), {0, vocabulary_},
                          false);
      for (int64_t token = 0; token < vocabulary_; ++token) {
        const float* row = gradients.token_products + token * Height();
        std::transform(row, row + Height(), gradients.input_bias, gradients.input_bias,
                       std::plus());
      }
    }

    const int64_t state_size = layout_.batch * layout_.units;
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
  int64_t vocabulary_;  // 0 without a table.
  int64_t run_steps_;   // At most.
  WorkspaceLayout forward_workspace_;
  WorkspaceLayout backward_workspace_;
  Scratch scratch_{};
};

}  // namespace

void RegisterRnnCpu(Registry& registry) { registry.AddKernel<RnnParams, RnnCpu>(DeviceType::kCpu); }

}  // namespace shoal
