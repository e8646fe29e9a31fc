#include <algorithm>
#include <array>
#include <optional>

#include "ops/cpu_kernel.h"
#include "ops/onednn.h"
#include "ops/recurrence.h"
#include "ops/rnn.h"

// The products that cover all steps at once are oneDNN's. Its own RNN primitive is slower than
// these with our steps between them.

namespace shoal {
namespace {

using enum RnnParams::Input;
using enum RnnParams::Output;

constexpr int64_t kFloatBytes = sizeof(float);

class RnnCpu final : public Operator {
 public:
  RnnCpu(const RnnParams& params, const OperatorSetup& setup)
      : params_(params), layout_(params, setup.inputs[kData].shape) {
    RequireFloat32(setup);
    // Both workspaces start with the panels.
    forward_workspace_.Reserve(Recurrence::PanelBytes(layout_));
    for (int64_t layer = 0; layer < std::min<int64_t>(layout_.layers, 2); ++layer) {
      products_[layer].forward = onednn::MakeProduct(
          {layout_.rows(), Height(), layout_.InputWidth(layer), false, true}, forward_workspace_);
    }
    if (std::ranges::count(setup.needs_gradient, true) > 0) PrepareBackward(setup);
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const RnnPass pass{layout_, args.inputs, args.outputs, context};
    for (int64_t layer = 0; layer < layout_.layers; ++layer) {
      for (int64_t direction = 0; direction < layout_.directions; ++direction) {
        const Recurrence recurrence = RecurrenceOf(pass, layer, direction);
        ProductsOf(layer).forward->Run(
            {pass.InputOf(layer), InputWeightsOf(pass, layer, direction), recurrence.gates},
            context.workspace);
        RunForwards(recurrence);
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
        Differentiate(pass, args, layer, direction, output_grad);
        if (input_grad == nullptr) continue;
        ProductsOf(layer).input_gradient[direction]->Run(
            {pass.Scratch(scratch_.input_products), InputWeightsOf(pass, layer, direction),
             input_grad},
            context.workspace);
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
  // With a layer's input.
  struct Products {
    std::optional<onednn::Call> forward;
    std::optional<onednn::Call> weight_gradient;
    std::array<std::optional<onednn::Call>, 2> input_gradient;  // The second direction adds.
  };

  // Offsets in Backward's workspace.
  struct Scratch {
    int64_t input_products;
    int64_t state_products;
    int64_t biases;
    int64_t earlier_states;
    std::array<int64_t, 2> states;
    std::array<int64_t, 2> between_layers;
  };

  int64_t Height() const { return layout_.gates * layout_.units; }
  Products& ProductsOf(int64_t layer) { return products_[layer == 0 ? 0 : 1]; }

  void PrepareBackward(const OperatorSetup& setup) {
    WorkspaceLayout& workspace = backward_workspace_;
    const auto floats = [&](int64_t count) { return workspace.Reserve(count * kFloatBytes); };
    const int64_t rows = layout_.rows();
    workspace.Reserve(Recurrence::PanelBytes(layout_));
    scratch_.input_products = scratch_.state_products = floats(rows * Height());
    if (params_.mode == RnnParams::Mode::kGru) scratch_.state_products = floats(rows * Height());
    scratch_.biases = floats(2 * Height());
    scratch_.earlier_states = floats(rows * layout_.units);
    for (int64_t& state : scratch_.states) state = floats(layout_.batch * layout_.units);
    for (int64_t i = 0; i < std::min<int64_t>(layout_.layers - 1, 2); ++i) {
      scratch_.between_layers[i] = floats(rows * layout_.OutputWidth());
    }
    state_weight_gradient_ = onednn::MakeProduct({Height(), layout_.units, rows, true}, workspace);
    for (int64_t layer = 0; layer < std::min<int64_t>(layout_.layers, 2); ++layer) {
      const int64_t width = layout_.InputWidth(layer);
      products_[layer].weight_gradient =
          onednn::MakeProduct({Height(), width, rows, true}, workspace);
      if (layer == 0 && !setup.needs_gradient[kData]) continue;
      for (int64_t direction = 0; direction < layout_.directions; ++direction) {
        products_[layer].input_gradient[direction] =
            onednn::MakeProduct({rows, width, Height()}, workspace,
                                direction == 0 ? OpRequest::kWrite : OpRequest::kAdd);
      }
    }
  }

  const float* InputWeightsOf(const RnnPass& pass, int64_t layer, int64_t direction) const {
    return pass.inputs[kParameters].data() + layout_.ParametersOf(layer, direction).input_weights;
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
            .input_bias = parameters + at.input_bias,
            .state_bias = parameters + at.state_bias,
            .first_state = pass.inputs[kState].data() + state,
            .first_cell = params_.states() == 2 ? pass.inputs[kStateCell].data() + state : nullptr,
            .gates = cells,
            .memos = cells + layout_.rows() * Height(),
            .output = pass.OutputOf(layer) + direction * layout_.units,
            .panels = pass.Scratch(0)};
  }

  void ShowStates(const RnnPass& pass, const Recurrence& recurrence, int64_t offset) const {
    for (int64_t sample = 0; sample < layout_.batch; ++sample) {
      const int64_t at = offset + sample * layout_.units;
      std::copy_n(recurrence.StateBefore(layout_.time, sample), layout_.units,
                  pass.outputs[kStateOutput].data() + at);
      if (params_.states() == 1) continue;
      std::copy_n(recurrence.CellBefore(layout_.time, sample), layout_.units,
                  pass.outputs[kStateCellOutput].data() + at);
    }
  }

  void Drop(const RnnPass& pass, int64_t layer, const float* in, float* out) const {
    const auto* kept = pass.Saved<uint8_t>(layout_.SavedBy(layer).mask);
    const float scale = RnnMask(layout_, layer).KeptScale();
    ParallelElements(layout_.rows() * layout_.OutputWidth(),
                     [=](int64_t i) { out[i] = in[i] * (static_cast<float>(kept[i]) * scale); });
  }

  // Finds all of a direction's gradients but its input's.
  void Differentiate(const RnnPass& pass, const BackwardArgs& args, int64_t layer,
                     int64_t direction, const float* output_grad) {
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
                                        .input_bias = pass.Scratch(scratch_.biases),
                                        .state_bias = pass.Scratch(scratch_.biases) + Height()};
    RunBackwards(recurrence, gradients);
    for (int i = 0; i < params_.states(); ++i) {
      const Tensor& target = args.input_grads[kState + i];
      if (!target.wanted()) continue;
      std::copy_n(pass.Scratch(scratch_.states[i]), state_size, target.data() + state_at);
    }
    if (!args.input_grads[kParameters].wanted()) return;

    float* target = args.input_grads[kParameters].data();
    const RnnLayout::Parameters at = layout_.ParametersOf(layer, direction);
    std::copy_n(gradients.input_bias, 2 * Height(), target + at.input_bias);
    ProductsOf(layer).weight_gradient->Run(
        {gradients.input_products, pass.InputOf(layer), target + at.input_weights},
        pass.context.workspace);
    state_weight_gradient_->Run({gradients.state_products, GatherEarlierStates(pass, recurrence),
                                 target + at.state_weights},
                                pass.context.workspace);
  }

  // The state that went into each row.
  const float* GatherEarlierStates(const RnnPass& pass, const Recurrence& r) const {
    float* states = pass.Scratch(scratch_.earlier_states);
    const int64_t units = layout_.units;
    ParallelItems(layout_.time, layout_.batch * units, [&r, states, units](int64_t order) {
      for (int64_t sample = 0; sample < r.layout.batch; ++sample) {
        std::copy_n(r.StateBefore(order, sample), units,
                    states + (r.RowOf(order) + sample) * units);
      }
    });
    return states;
  }

  RnnParams params_;
  RnnLayout layout_;
  WorkspaceLayout forward_workspace_;
  WorkspaceLayout backward_workspace_;
  Scratch scratch_{};
  std::array<Products, 2> products_;  // Of the first layer, and of all the others.
  std::optional<onednn::Call> state_weight_gradient_;
};

}  // namespace

void RegisterRnnCpu(Registry& registry) { registry.AddKernel<RnnParams, RnnCpu>(DeviceType::kCpu); }

}  // namespace shoal
