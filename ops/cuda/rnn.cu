#include <algorithm>
#include <vector>

#include "ops/cuda/cudnn_rnn.h"
#include "ops/cuda/gpu_kernel.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/packs.cuh"
#include "ops/rnn.h"

// cuDNN runs one layer at a time, so that the dropout between them is ours and counter-based.

namespace shoal {
namespace {

using gpu::CudnnRnnLayer;
using enum RnnParams::Input;
using enum RnnParams::Output;

struct DrawMask {
  RnnMask mask;
  const StepState* state;
  uint32_t node;
  uint8_t* kept;

  __device__ void operator()(int64_t block) const { mask.DrawBlock(*state, node, block, kept); }
};

template <class T>
struct ApplyMask {
  const T* in;
  const uint8_t* kept;
  float scale;
  T* out;

  __device__ void operator()(int64_t i) const {
    out[i] = static_cast<T>(static_cast<float>(in[i]) * (static_cast<float>(kept[i]) * scale));
  }
};

// It is not replayed: cuDNN may upload the sequences' lengths from the host within a call.
class RnnGpu final : public Operator {
 public:
  RnnGpu(const RnnParams& params, const OperatorSetup& setup)
      : params_(params),
        layout_(params, setup.inputs[kData].shape),
        dtype_(FloatTypeOf(setup.inputs[kData])) {
    for (int64_t layer = 0; layer < std::min<int64_t>(layout_.layers, 2); ++layer) {
      layers_.emplace_back(setup.ctx.id, layout_, params.mode, dtype_, layer);
    }
    DivideWorkspace();
  }

  void Forward(const OpContext& context, const ForwardArgs& args) override {
    const RnnPass pass{layout_, args.inputs, args.outputs, context};
    for (int64_t layer = 0; layer < layout_.layers; ++layer) {
      CudnnRnnLayer::Operands operands = Stage(pass, layer);
      if (SavesReserve(layer))
        operands.reserve = pass.Saved<std::byte>(layout_.SavedBy(layer).cells);
      if (params_.state_outputs) operands.last_states = StatesAt(pass, scratch_.last_states);
      Layer(layer).Forward(context.run, operands);
      for (int i = 0; params_.state_outputs && i < params_.states(); ++i) {
        CopyState(pass, operands.last_states[i], StateOf(args.outputs[kStateOutput + i], layer));
      }
      if (layer + 1 == layout_.layers || !layout_.Drops(context.is_train)) continue;
      const RnnLayout::Saved saved = layout_.SavedBy(layer);
      const RnnMask mask(layout_, layer);
      gpu::ForEach(context.run, mask.blocks(),
                   DrawMask{mask, context.step, context.node, pass.Saved<uint8_t>(saved.mask)});
      Drop(pass, layer, operands.output, pass.Saved<std::byte>(saved.dropped));
    }
  }

  void Backward(const OpContext& context, const BackwardArgs& args) override {
    const RnnPass pass{layout_, args.inputs, args.outputs, context};
    const void* output_grad = args.output_grads[kOutput].memory;
    for (int64_t layer = layout_.layers - 1; layer >= 0; --layer) {
      // cuDNN computes this even where it is not wanted.
      void* input_grad = pass.Scratch<std::byte>(scratch_.input_grads[layer % 2]);
      if (layer == 0 && args.input_grads[kData].wanted())
        input_grad = args.input_grads[kData].memory;
      Differentiate(pass, args, layer, output_grad, input_grad);
      if (layer > 0 && layout_.Drops(context.is_train)) {
        Drop(pass, layer - 1, input_grad, input_grad);
      }
      output_grad = input_grad;
    }
  }

  int64_t ForwardWorkspaceBytes() const override { return forward_bytes_; }
  int64_t BackwardWorkspaceBytes() const override { return backward_bytes_; }

 private:
  using Pair = std::array<int64_t, 2>;

  // Offsets in the workspace. States pass through it because a layer's may be misaligned.
  struct Scratch {
    int64_t cudnn;
    int64_t weights;
    Pair first_states;
    Pair last_states;  // Or their gradients.
    // Only Backward has the rest.
    Pair first_state_grads;
    Pair input_grads;
    int64_t weight_grads;
    int64_t reserve;
    int64_t output;
  };

  const CudnnRnnLayer& Layer(int64_t layer) const { return layers_[layer == 0 ? 0 : 1]; }
  int64_t StateBytes() const { return layout_.StateAt(1, 0) * SizeOf(dtype_); }
  // What is saved has its size before any device is known. If cuDNN needs more, Backward runs the
  // layer again.
  bool SavesReserve(int64_t layer) const {
    return Layer(layer).reserve_bytes() <= layout_.CellBytes();
  }

  void DivideWorkspace() {
    WorkspaceLayout workspace;
    const auto for_either = [&](int64_t (CudnnRnnLayer::*bytes)() const) {
      return workspace.Reserve(std::max((layers_.front().*bytes)(), (layers_.back().*bytes)()));
    };
    const auto two = [&](int64_t bytes) {
      return Pair{workspace.Reserve(bytes), workspace.Reserve(bytes)};
    };
    const int64_t column_bytes = layout_.rows() * SizeOf(dtype_);
    scratch_.cudnn = for_either(&CudnnRnnLayer::workspace_bytes);
    scratch_.weights = for_either(&CudnnRnnLayer::weight_bytes);
    scratch_.first_states = two(StateBytes());
    scratch_.last_states = two(StateBytes());
    forward_bytes_ = workspace.bytes();
    scratch_.first_state_grads = two(StateBytes());
    scratch_.input_grads = two(column_bytes * std::max(layout_.features, layout_.OutputWidth()));
    scratch_.weight_grads = for_either(&CudnnRnnLayer::weight_bytes);
    scratch_.reserve = for_either(&CudnnRnnLayer::reserve_bytes);
    scratch_.output = workspace.Reserve(column_bytes * layout_.OutputWidth());
    backward_bytes_ = workspace.bytes();
  }

  CudnnRnnLayer::States StatesAt(const RnnPass& pass, const Pair& offsets) const {
    return {pass.Scratch<std::byte>(offsets[0]),
            params_.states() == 2 ? pass.Scratch<std::byte>(offsets[1]) : nullptr};
  }
  std::byte* StateOf(const Tensor& states, int64_t layer) const {
    return states.data<std::byte>() + layer * StateBytes();
  }
  void CopyState(const RnnPass& pass, const void* source, void* target) const {
    gpu::Copy(source, target, StateBytes(), pass.context.run.stream);
  }

  // Brings a layer's weights and first states into the workspace.
  CudnnRnnLayer::Operands Stage(const RnnPass& pass, int64_t layer) const {
    const CudnnRnnLayer::Operands operands{.input = pass.InputOf<std::byte>(layer),
                                           .output = pass.OutputOf<std::byte>(layer),
                                           .first_states = StatesAt(pass, scratch_.first_states),
                                           .last_states = {},
                                           .weights = pass.Scratch<std::byte>(scratch_.weights),
                                           .workspace = pass.Scratch<std::byte>(scratch_.cudnn),
                                           .reserve = nullptr};
    Layer(layer).Unpack(pass.context.run, layer, pass.inputs[kParameters].memory, operands.weights);
    for (int i = 0; i < params_.states(); ++i) {
      CopyState(pass, StateOf(pass.inputs[kState + i], layer), operands.first_states[i]);
    }
    return operands;
  }

  void Differentiate(const RnnPass& pass, const BackwardArgs& args, int64_t layer,
                     const void* output_grad, void* input_grad) const {
    const RunContext& run = pass.context.run;
    CudnnRnnLayer::Operands operands = Stage(pass, layer);
    // cuDNN spoils the reserve, and autograd may run Backward again.
    operands.reserve = pass.Scratch<std::byte>(scratch_.reserve);
    if (SavesReserve(layer)) {
      gpu::Copy(pass.Saved<std::byte>(layout_.SavedBy(layer).cells), operands.reserve,
                Layer(layer).reserve_bytes(), run.stream);
    } else {
      operands.output = pass.Scratch<std::byte>(scratch_.output);
      Layer(layer).Forward(run, operands);
    }
    const Tensor& parameter_grad = args.input_grads[kParameters];
    const CudnnRnnLayer::Gradients gradients{
        .output = output_grad,
        .last_states =
            params_.state_outputs ? StatesAt(pass, scratch_.last_states) : CudnnRnnLayer::States{},
        .input = input_grad,
        .first_states = StatesAt(pass, scratch_.first_state_grads),
        .weights =
            parameter_grad.wanted() ? pass.Scratch<std::byte>(scratch_.weight_grads) : nullptr};
    for (int i = 0; params_.state_outputs && i < params_.states(); ++i) {
      CopyState(pass, StateOf(args.output_grads[kStateOutput + i], layer),
                gradients.last_states[i]);
    }
    Layer(layer).Backward(run, operands, gradients);
    for (int i = 0; i < params_.states(); ++i) {
      const Tensor& state_grad = args.input_grads[kState + i];
      if (state_grad.wanted())
        CopyState(pass, gradients.first_states[i], StateOf(state_grad, layer));
    }
    if (parameter_grad.wanted()) {
      Layer(layer).Pack(run, layer, gradients.weights, parameter_grad.memory);
    }
  }

  void Drop(const RnnPass& pass, int64_t layer, const void* in, void* out) const {
    const uint8_t* kept = pass.Saved<uint8_t>(layout_.SavedBy(layer).mask);
    const float scale = RnnMask(layout_, layer).KeptScale();
    gpu::WithFloatType(dtype_, [&]<class T>(T) {
      gpu::ForEach(pass.context.run, layout_.rows() * layout_.OutputWidth(),
                   ApplyMask<T>{static_cast<const T*>(in), kept, scale, static_cast<T*>(out)});
    });
  }

  RnnParams params_;
  RnnLayout layout_;
  DType dtype_;
  std::vector<CudnnRnnLayer> layers_;  // The first, and one for all the others.
  Scratch scratch_{};
  int64_t forward_bytes_ = 0;
  int64_t backward_bytes_ = 0;
};

}  // namespace

void RegisterRnnGpu(Registry& registry) { registry.AddKernel<RnnParams, RnnGpu>(DeviceType::kGpu); }

}  // namespace shoal
