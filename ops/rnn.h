#pragma once

#include <optional>

#include <shoal/ops/operator.h>

#include "ops/host_device.h"
#include "ops/keep_mask.h"
#include "ops/settings.h"
#include "ops/workspace.h"

namespace shoal {

// Embedding and then RNN, on the CPU. Its data is the tokens, and its last input their table. It
// multiplies each row of the table once, however often the token comes. The fusion pass makes it.
inline constexpr const char* kEmbeddingRnnOp = "_shoal_embedding_rnn";

// The last output is hidden: the bytes that Forward saves for Backward.
struct RnnParams {
  enum Input { kData, kParameters, kState, kStateCell };
  enum Output { kOutput, kStateOutput, kStateCellOutput };
  enum class Mode { kRelu, kTanh, kLstm, kGru };

  int64_t state_size = 0;
  int64_t num_layers = 0;
  Mode mode = Mode::kLstm;
  bool bidirectional = false;
  float p = 0;
  bool state_outputs = false;
  // MXNet's files name these even where they are not used.
  std::optional<int64_t> projection_size;
  std::optional<double> lstm_state_clip_min;
  std::optional<double> lstm_state_clip_max;
  bool use_sequence_length = false;
  bool embeds = false;

  void Describe(Settings& settings) {
    settings.Required("state_size", state_size, "The number of units in each layer and direction.");
    settings.Required("num_layers", num_layers, "The number of stacked layers.");
    settings.RequiredChoice("mode", mode, {"rnn_relu", "rnn_tanh", "lstm", "gru"}, "The cell.");
    settings.Optional("bidirectional", bidirectional, "Adds units that run from the end.");
    settings.Optional("p", p, "The chance that training drops an element between two layers.");
    settings.Optional("state_outputs", state_outputs, "Also outputs the last states.");
    settings.Optional("projection_size", projection_size, "Must be None.");
    settings.Optional("lstm_state_clip_min", lstm_state_clip_min, "Must be None.");
    settings.Optional("lstm_state_clip_max", lstm_state_clip_max, "Must be None.");
    settings.Optional("use_sequence_length", use_sequence_length, "Must be false.");
    settings.Ignored({"lstm_state_clip_nan"});
  }

  int states() const { return mode == Mode::kLstm ? 2 : 1; }
};

// Where things are in the packed parameters, and in what is saved for Backward.
struct RnnLayout {
  // Offsets, in elements, of one direction of one layer. Each part has a block for every gate.
  struct Parameters {
    int64_t input_weights;
    int64_t state_weights;
    int64_t input_bias;
    int64_t state_bias;
  };

  // Offsets, in bytes, of one layer. The last layer has only `cells`, and the two after `output`
  // are there only if p is above 0.
  struct Saved {
    int64_t cells;    // CellBytes() for the kernel to fill as it likes.
    int64_t output;   // Before dropout.
    int64_t dropped;  // The next layer's input in training.
    int64_t mask;
  };

  // `data` is (time, batch, features). Throws if the sizes are too large to count.
  RnnLayout(const RnnParams& params, const Shape& data);

  int64_t rows() const { return time * batch; }
  int64_t OutputWidth() const { return directions * units; }
  int64_t InputWidth(int64_t layer) const { return layer == 0 ? features : OutputWidth(); }
  // In elements, into any of the states.
  int64_t StateAt(int64_t layer, int64_t direction) const {
    return (layer * directions + direction) * batch * units;
  }
  bool Drops(bool is_train) const { return p > 0 && is_train; }

  Parameters ParametersOf(int64_t layer, int64_t direction) const;
  int64_t CountParameters() const;

  // A float for each gate of each unit at each step, and with several gates one more.
  int64_t FloatsPerCell() const { return gates == 1 ? 1 : gates + 1; }
  int64_t CellBytes() const;
  Saved SavedBy(int64_t layer) const;
  int64_t SavedBytes() const { return SavedBy(layers - 1).output; }

  int64_t time;
  int64_t batch;
  int64_t features;
  int64_t units;
  int64_t layers;
  int64_t directions;
  int64_t gates;
  float p;

 private:
  int64_t WeightsBefore(int64_t layer) const;
};

// What a kernel's Forward and Backward both see.
struct RnnPass {
  template <class T = float>
  T* Saved(int64_t offset) const {
    return WorkspacePart<T>(outputs.back().data<std::byte>(), offset);
  }

  template <class T = float>
  T* Scratch(int64_t offset) const {
    return WorkspacePart<T>(context.workspace, offset);
  }

  template <class T = float>
  T* OutputOf(int64_t layer) const {
    if (layer + 1 == layout.layers) return outputs[RnnParams::kOutput].data<T>();
    return Saved<T>(layout.SavedBy(layer).output);
  }

  template <class T = float>
  const T* InputOf(int64_t layer) const {
    if (layer == 0) return inputs[RnnParams::kData].data<T>();
    if (layout.Drops(context.is_train)) return Saved<T>(layout.SavedBy(layer - 1).dropped);
    return OutputOf<T>(layer - 1);
  }

  const RnnLayout& layout;
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  const OpContext& context;
};

// Draws the mask of a layer's output in blocks of four elements, with 1 where one is kept. A
// sample's mask depends on its place in the job's whole batch, and so not on how that is divided.
struct RnnMask {
  RnnMask(const RnnLayout& layout, int64_t of_layer)
      : rows(layout.rows()),
        batch(layout.batch),
        width(layout.OutputWidth()),
        blocks_per_row((width + 3) / 4),
        layer(of_layer),
        layers(layout.layers),
        p(layout.p) {}

  int64_t blocks() const { return rows * blocks_per_row; }
  float KeptScale() const { return p < 1 ? 1 / (1 - p) : 0; }

  SHOAL_HOST_DEVICE void DrawBlock(const StepState& state, uint32_t node, int64_t index,
                                   uint8_t* mask) const {
    const int64_t row = index / blocks_per_row;
    const int64_t block = index % blocks_per_row;
    const MaskAddress address{node, state.first_sample + row % batch,
                              (row / batch * layers + layer) * blocks_per_row + block};
    DrawKeepMask(state, address, p, width - 4 * block, mask + row * width + 4 * block);
  }

  int64_t rows;
  int64_t batch;
  int64_t width;
  int64_t blocks_per_row;
  int64_t layer;
  int64_t layers;
  float p;
};

}  // namespace shoal
