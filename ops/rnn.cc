#include "ops/rnn.h"

#include <array>
#include <limits>

#include "ops/builtin_property.h"
#include "ops/workspace.h"

namespace shoal {
namespace {

constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();
constexpr std::array kStateNames = {"state", "state_cell"};
constexpr std::array kStateOutputNames = {"state_output", "statecell_output"};

int64_t CountGates(RnnParams::Mode mode) {
  if (mode == RnnParams::Mode::kLstm) return 4;
  return mode == RnnParams::Mode::kGru ? 3 : 1;
}

class RnnProperty final : public BuiltinProperty<RnnParams> {
 public:
  using enum RnnParams::Input;
  using enum RnnParams::Output;

  std::vector<std::string> ListArguments() const override {
    std::vector<std::string> names = {"data", "parameters"};
    names.insert(names.end(), kStateNames.begin(), kStateNames.begin() + params().states());
    if (params().embeds) names.emplace_back("table");
    return names;
  }

  std::vector<std::string> ListOutputs() const override {
    std::vector<std::string> names = {"output"};
    names.insert(names.end(), kStateOutputNames.begin(), kStateOutputNames.begin() + StatesShown());
    names.emplace_back("saved");
    return names;
  }
  int NumVisibleOutputs() const override { return 1 + StatesShown(); }

  bool InferShape(OperandShapes& shapes) const override {
    Require(!params().embeds, "only binding makes this operator; use Embedding and RNN");
    Shape& data = shapes.inputs[kData];
    Require(data.ndim() == 0 || data.ndim() == 3, "data has shape ", data,
            "; expected (time, batch, features)");
    AssignShape("data", data, {0, 0, 0});
    const RnnLayout sizes(params(), data);
    Shape& output = shapes.outputs[kOutput];
    AssignShape("output", output, {data[0], data[1], sizes.OutputWidth()});
    Shape state = {sizes.layers * sizes.directions, output[1], sizes.units};
    // What the last has learnt reaches the first in the second round.
    for (int round = 0; round < 2; ++round) {
      for (int i = 0; i < params().states(); ++i) {
        UnifyShapes(kStateNames.at(i), state, shapes.inputs[kState + i]);
        if (i >= StatesShown()) continue;
        UnifyShapes(kStateOutputNames.at(i), state, shapes.outputs[kStateOutput + i]);
      }
    }
    data[0] = output[0];
    data[1] = output[1] = state[1];
    if (data[2] == 0) return false;

    const RnnLayout layout(params(), data);
    AssignShape("parameters", shapes.inputs[kParameters], {layout.CountParameters()});
    AssignShape("saved", shapes.outputs.back(), {layout.SavedBytes()});
    return AllKnown(shapes);
  }

  bool InferType(OperandTypes& types) const override {
    types.outputs.back() = DType::kUint8;
    std::vector<std::optional<DType>*> floats;
    floats.reserve(types.inputs.size() + types.outputs.size());
    for (std::optional<DType>& type : types.inputs) floats.push_back(&type);
    for (int i = 0; i < NumVisibleOutputs(); ++i) floats.push_back(&types.outputs[i]);
    return UnifyTypes(floats);
  }

  void ChooseFormats(FormatChoice& choice) const override {
    for (TensorSpec& input : choice.inputs) UseComputeType(choice, input);
    for (TensorSpec& output : choice.outputs) UseComputeType(choice, output);
  }

  Shape MultiplyAdds(const std::vector<TensorSpec>& inputs, const Shape& output) const override {
    const int64_t biases = 2 * CountGates(params().mode) * output[2] * params().num_layers;
    return {output[0], output[1], inputs[kParameters].shape.size() - biases};
  }

  std::vector<Resource> ForwardResource() const override {
    if (params().p == 0) return {Resource::kTempSpace};
    return {Resource::kTempSpace, Resource::kRandom};
  }

  BackwardDependency DeclareBackwardDependency() const override {
    BackwardDependency needs = OperatorProperty::DeclareBackwardDependency();
    needs.outputs = {kOutput, NumVisibleOutputs()};
    return needs;
  }

 private:
  int StatesShown() const { return params().state_outputs ? params().states() : 0; }

  void Complete(RnnParams& given) const override {
    Require(given.state_size > 0 && given.state_size <= kLargestSize, "state_size is ",
            given.state_size, "; expected 1 to ", kLargestSize);
    Require(given.num_layers > 0 && given.num_layers <= kLargestSize, "num_layers is ",
            given.num_layers, "; expected 1 to ", kLargestSize);
    Require(given.p >= 0 && given.p <= 1, "p is ", given.p, "; expected 0 to 1");
    Require(!given.projection_size, "projection_size is not supported; leave it None");
    Require(!given.lstm_state_clip_min && !given.lstm_state_clip_max,
            "lstm_state_clip_min and lstm_state_clip_max are not supported; leave them None");
    Require(!given.use_sequence_length, "use_sequence_length is not supported; leave it false");
  }
};

}  // namespace

RnnLayout::RnnLayout(const RnnParams& params, const Shape& data)
    : time(data[0]),
      batch(data[1]),
      features(data[2]),
      units(params.state_size),
      layers(params.num_layers),
      directions(params.bidirectional ? 2 : 1),
      gates(CountGates(params.mode)),
      p(layers > 1 ? params.p : 0) {
  // Both throw well before an offset could overflow.
  Shape{layers, OutputWidth(), gates, std::max(features, OutputWidth())}.size();
  Shape{layers, OutputWidth(), time, batch}.size();
}

int64_t RnnLayout::WeightsBefore(int64_t layer) const {
  if (layer == 0) return 0;
  return OutputWidth() * gates * (features + (layer - 1) * OutputWidth() + layer * units);
}

RnnLayout::Parameters RnnLayout::ParametersOf(int64_t layer, int64_t direction) const {
  const int64_t height = gates * units;
  const int64_t weights = WeightsBefore(layer) + direction * height * (InputWidth(layer) + units);
  const int64_t biases = WeightsBefore(layers) + (layer * directions + direction) * 2 * height;
  return {weights, weights + height * InputWidth(layer), biases, biases + height};
}

int64_t RnnLayout::CountParameters() const { return ParametersOf(layers, 0).input_bias; }

int64_t RnnLayout::CellBytes() const {
  return rows() * OutputWidth() * FloatsPerCell() * int64_t{sizeof(float)};
}

RnnLayout::Saved RnnLayout::SavedBy(int64_t layer) const {
  const int64_t elements = rows() * OutputWidth();
  const int64_t droppable = p > 0 ? elements : 0;
  WorkspaceLayout parts;
  const Saved first{.cells = parts.Reserve(CellBytes()),
                    .output = parts.Reserve(elements * int64_t{sizeof(float)}),
                    .dropped = parts.Reserve(droppable * int64_t{sizeof(float)}),
                    .mask = parts.Reserve(droppable)};
  const int64_t start = layer * parts.bytes();
  return {start + first.cells, start + first.output, start + first.dropped, start + first.mask};
}

void RegisterRnn(Registry& registry) {
  registry.Add<RnnProperty>(
      {"RNN"},
      "Recurrent layers over data of shape (time, batch, features), from states of shape (layers * "
      "directions, batch, state_size). parameters holds, for each layer and direction, the input's "
      "weights and then the state's, and after them all the biases in that order. The gates are i, "
      "f, g, o for lstm and r, z, n for gru.");
  registry.Add<RnnProperty>({kEmbeddingRnnOp}, "", {.embeds = true});
}

}  // namespace shoal
