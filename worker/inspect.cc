#include "worker/inspect.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <ostream>

#include <shoal/graph/split_executor.h>

#include "engine/printable.h"
#include "engine/text.h"
#include "graph/compile.h"
#include "graph/flops.h"
#include "graph/layer_list.h"
#include "graph/passes.h"
#include "worker/drawing.h"
#include "worker/flags.h"
#include "worker/model.h"
#include "worker/usage_error.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kInspectVersion = 1;

struct Layer {
  LayerInfo info;
  int64_t parameters = 0;  // A shared weight counts where it is first used.
  int64_t flops = 0;
};

// What needs shapes is left empty when they cannot be inferred.
struct Description {
  std::vector<std::string> inputs;
  std::vector<std::string> weights;
  std::vector<std::string> aux_states;
  std::vector<std::string> outputs;
  std::vector<std::string> groups;
  std::vector<Layer> layers;
  ShapeMap shapes;  // Of every variable and every layer's outputs.
  std::optional<int64_t> parameters;
  std::optional<int64_t> flops;
  std::optional<int64_t> inference_bytes;
  std::optional<int64_t> training_bytes;
};

ShapeMap ParseShapes(const std::vector<std::string>& flags) {
  ShapeMap shapes;
  for (const std::string& flag : flags) {
    const size_t equals = flag.rfind('=');
    RequireUsage(equals != std::string::npos, "--shape is '", flag,
                 "'; expected NAME=EXTENTS, such as data=1,3,224,224");
    const std::string name = flag.substr(0, equals);
    RequireUsage(shapes.emplace(name, ParseShapeFlag("--shape", flag.substr(equals + 1))).second,
                 "--shape gives '", name, "' twice");
  }
  return shapes;
}

Description ListNames(const Symbol& symbol, const ShapeMap& given) {
  const std::vector<std::string> arguments = symbol.ListArguments();
  for (const auto& entry : given) {
    RequireUsage(std::count(arguments.begin(), arguments.end(), entry.first) > 0,
                 "--shape: the network has no argument '", entry.first, "'; ",
                 SuggestName(entry.first, arguments));
  }
  Description description{.aux_states = symbol.ListAuxiliaryStates(),
                          .outputs = symbol.ListOutputs(),
                          .groups = ListGroups(symbol)};
  const std::set<std::string> labels = ListLabels(symbol);
  for (const std::string& name : arguments) {
    const bool input = given.contains(name) || labels.contains(name) || name == "data";
    (input ? description.inputs : description.weights).push_back(name);
  }
  for (LayerInfo& info : ListLayers(symbol)) description.layers.push_back({std::move(info)});
  return description;
}

// Empty if nothing was given, and the file's own shapes do not suffice.
ShapeMap InferAllShapes(const Symbol& symbol, const ShapeMap& given) {
  const Symbol internals = symbol.GetInternals();
  try {
    return ByName(internals.ListOutputs(), internals.InferShape(given).outputs);
  } catch (const Error&) {
    if (given.empty()) return {};
    throw;
  }
}

void CountParameters(Description& description) {
  std::set<std::string> uncounted(description.weights.begin(), description.weights.end());
  int64_t total = 0;
  for (Layer& layer : description.layers) {
    for (const std::string& input : layer.info.inputs) {
      if (uncounted.erase(input) > 0) layer.parameters += description.shapes.at(input).size();
    }
    total += layer.parameters;
  }
  description.parameters = total;
}

void CountLayerFlops(const Symbol& symbol, const ShapeMap& given, Description& description) {
  Graph graph(symbol);
  InferShapes(graph, given);
  int64_t total = 0;
  for (size_t index = 0; index < graph.ops.size(); ++index) {
    const int64_t flops = description.layers[index].flops = CountFlops(graph, graph.ops[index]);
    Require(flops <= std::numeric_limits<int64_t>::max() - total, "the FLOPs are past 2^63");
    total += flops;
  }
  description.flops = total;
}

int64_t PlannedBytes(const Symbol& symbol, const Description& description, OpRequest request) {
  BindInputs inputs{.request = request};
  for (const std::string& name : description.inputs) {
    inputs.shapes[name] = description.shapes.at(name);
  }
  return PlanArenaBytes(symbol, inputs);
}

Description Describe(const Symbol& symbol, const ShapeMap& given) {
  Description description = ListNames(symbol, given);
  description.shapes = InferAllShapes(symbol, given);
  if (description.shapes.empty()) return description;
  CountParameters(description);
  CountLayerFlops(symbol, given, description);
  description.inference_bytes = PlannedBytes(symbol, description, OpRequest::kNull);
  description.training_bytes = PlannedBytes(symbol, description, OpRequest::kWrite);
  return description;
}

Json ToJson(const std::optional<int64_t>& number) { return number ? Json(*number) : Json(); }

Json ToJson(const Description& description) {
  const bool known = !description.shapes.empty();
  const auto arrays = [&](const std::vector<std::string>& names) {
    Json list = Json::array();
    for (const std::string& name : names) {
      list.push_back(
          {{"name", name}, {"shape", known ? Json(description.shapes.at(name).dims()) : Json()}});
    }
    return list;
  };
  Json layers = Json::array();
  for (const Layer& layer : description.layers) {
    layers.push_back({{"name", layer.info.name},
                      {"op", layer.info.op},
                      {"inputs", layer.info.inputs},
                      {"outputs", arrays(layer.info.outputs)},
                      {"parameters", known ? Json(layer.parameters) : Json()},
                      {"flops", known ? Json(layer.flops) : Json()}});
  }
  return {{"version", kInspectVersion},
          {"inputs", arrays(description.inputs)},
          {"outputs", arrays(description.outputs)},
          {"weights", arrays(description.weights)},
          {"aux_states", arrays(description.aux_states)},
          {"parameters", ToJson(description.parameters)},
          {"flops", ToJson(description.flops)},
          {"planned_inference_bytes", ToJson(description.inference_bytes)},
          {"planned_training_bytes", ToJson(description.training_bytes)},
          {"groups", description.groups},
          {"layers", layers}};
}

std::string ShapeText(const Description& description, const std::string& name) {
  return description.shapes.empty() ? "?" : StrCat(description.shapes.at(name));
}

void PrintLayers(const Description& description, std::ostream& out) {
  std::vector<std::array<std::string, 5>> rows = {
      {"layer", "operator", "output", "parameters", "FLOPs"}};
  for (const Layer& layer : description.layers) {
    rows.push_back({Printable(layer.info.name), layer.info.op,
                    ShapeText(description, layer.info.outputs.front()),
                    description.parameters ? StrCat(layer.parameters) : "?",
                    description.flops ? StrCat(layer.flops) : "?"});
  }
  std::array<size_t, 5> widths{};
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    out << fmt::format("{:{}}  {:{}}  {:{}}  {:>{}}  {:>{}}\n", row[0], widths[0], row[1],
                       widths[1], row[2], widths[2], row[3], widths[3], row[4], widths[4]);
  }
}

void PrintTable(const Description& description, std::ostream& out) {
  PrintLayers(description, out);
  out << '\n';
  for (const std::string& name : description.inputs) {
    out << "input: " << Printable(name) << ' ' << ShapeText(description, name) << '\n';
  }
  for (const std::string& name : description.outputs) {
    out << "output: " << Printable(name) << ' ' << ShapeText(description, name) << '\n';
  }
  out << "groups:";
  for (const std::string& name : description.groups) out << ' ' << Printable(name);
  out << '\n';
  if (!description.parameters) {
    out << "For shapes, FLOPs and memory, give the input's shape, as in --shape data=1,3,224,224\n";
    return;
  }
  out << "parameters: " << *description.parameters << '\n'
      << "FLOPs of a forward pass: " << *description.flops << '\n'
      << "planned memory for intermediate values: " << FormatBytes(*description.inference_bytes)
      << " to predict, " << FormatBytes(*description.training_bytes) << " to train\n";
}

void Draw(const Symbol& symbol, const ShapeMap& given, const SplitFlags& flags, std::ostream& out) {
  PlaceWishes wishes = PlaceWishes::Of(flags);
  RequireUsage(!wishes.automatic, "auto needs the job's workers; give --plan the file that ",
               "'shoal train --group2ctx auto --dry-run --save-plan FILE' writes");
  wishes.automatic = true;  // A group without a place is drawn white.
  wishes.RequireGroups(ListNames(symbol, given).groups);
  DrawGraph(symbol, InferAllShapes(symbol, given), wishes.fixed, out);
}

}  // namespace

void Inspect(const InspectOptions& options, std::ostream& out) {
  RequireUsage(!options.symbol.empty(), "give a symbol file, such as model-symbol.json");
  const ShapeMap given = ParseShapes(options.shapes);
  RequireUsage(!options.json || !options.dot, "give --json or --dot, not both");
  RequireUsage(options.dot || !options.split.given(), "places are only for --dot");
  const Symbol symbol = LoadSymbol(options.symbol);
  if (options.dot) return Draw(symbol, given, options.split, out);
  const Description description = Describe(symbol, given);
  if (options.json) {
    out << ToJson(description).dump(2) << '\n';
  } else {
    PrintTable(description, out);
  }
}

}  // namespace shoal
