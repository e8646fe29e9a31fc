#include "graph/compile.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include <shoal/engine/error.h>

#include "engine/cpu_threads.h"
#include "engine/gpu.h"
#include "engine/text.h"
#include "graph/node.h"
#include "graph/passes.h"

namespace shoal {
namespace {

void CheckArrays(const char* role, const ArrayMap& arrays, const std::vector<std::string>& names,
                 const BindOptions& options, const Engine& engine) {
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  for (const auto& [name, array] : arrays) {
    if (!known.contains(name)) {
      Fail("Bind: got ", role, " '", name, "', which the symbol lacks; ", SuggestName(name, names));
    }
    Require(!array.is_null(), "Bind: the ", role, " '", name, "' is a null array");
    Require(array.ctx() == options.ctx || !options.group_to_ctx.empty(), "Bind: the ", role, " '",
            name, "' is on ", array.ctx(), " but the executor is on ", options.ctx);
    Require(&array.engine() == &engine, "Bind: the ", role, " '", name,
            "' belongs to another engine than the other arrays or shared_exec");
  }
}

struct Known {
  ShapeMap shapes;
  TypeMap types;
  ContextMap places;
};

void AddKnown(const char* role, const ArrayMap& arrays, const std::vector<std::string>& names,
              Known& known) {
  for (const std::string& name : names) {
    Require(arrays.contains(name), "Bind: no array was given for the ", role, " '", name, "'");
  }
  for (const auto& [name, array] : arrays) {
    known.shapes.emplace_hint(known.shapes.end(), name, array.shape());
    known.types.emplace_hint(known.types.end(), name, array.dtype());
    known.places.emplace_hint(known.places.end(), name, array.ctx());
  }
}

std::map<std::string, OpRequest> CompleteRequests(const BindArrays& arrays) {
  std::map<std::string, OpRequest> requests = arrays.requests;
  for (const auto& [name, request] : requests) {
    Require(request >= OpRequest::kNull && request <= OpRequest::kAdd, "Bind: the request for '",
            name, "' is ", static_cast<int>(request), "; expected 0 to 3");
    Require(request == OpRequest::kNull || arrays.gradients.contains(name),
            "Bind: a gradient is requested for '", name, "', but no array was given for it");
  }
  std::unordered_map<const std::byte*, const std::string*> owners;
  for (const auto& [name, gradient] : arrays.gradients) {
    const NDArray& argument = arrays.arguments.at(name);
    Require(gradient.shape() == argument.shape() && gradient.dtype() == argument.dtype(),
            "Bind: the gradient of '", name, "' is ", gradient.dtype(), " ", gradient.shape(),
            " but the argument is ", argument.dtype(), " ", argument.shape());
    Require(gradient.ctx() == argument.ctx(), "Bind: the gradient of '", name, "' is on ",
            gradient.ctx(), " but is computed where the argument is, on ", argument.ctx());
    const OpRequest request = requests.try_emplace(name, OpRequest::kWrite).first->second;
    if (request == OpRequest::kNull) continue;
    Require(HasGradient(argument.dtype()), "Bind: a gradient is requested for '", name,
            "', which is ", argument.dtype(), "; only floating-point arguments have one");
    Require(request == OpRequest::kWriteInplace || gradient.bytes() != argument.bytes(),
            "Bind: the gradient of '", name,
            "' is the argument's own array, which needs the request kWriteInplace");
    const std::string& owner = *owners.try_emplace(gradient.bytes(), &name).first->second;
    Require(&owner == &name || (request == OpRequest::kAdd && requests.at(owner) == request),
            "Bind: '", owner, "' and '", name,
            "' have one gradient array, which needs kAdd for both");
  }
  return requests;
}

// An operator from outside the library may name operands that it does not have.
void CheckDeclarations(const Graph::Op& op) {
  const auto check = [&op](const char* source, int index, const char* role, size_t count) {
    Require(index >= 0 && static_cast<size_t>(index) < count, op.type, " '", op.name, "': ", source,
            " names ", role, " ", index, ", but it has ", count);
  };
  const size_t inputs = op.inputs.size();
  const size_t outputs = op.outputs.size();
  const char* source = "DeclareBackwardDependency";
  const BackwardDependency needs = op.property->DeclareBackwardDependency();
  for (const int index : needs.output_grads) check(source, index, "output", outputs);
  for (const int index : needs.inputs) check(source, index, "input", inputs);
  for (const int index : needs.outputs) check(source, index, "output", outputs);
  for (const InplacePair pair : op.property->ForwardInplaceOption()) {
    check("ForwardInplaceOption", pair.operand, "input", inputs);
    check("ForwardInplaceOption", pair.result, "output", outputs);
  }
  for (const InplacePair pair : op.property->BackwardInplaceOption()) {
    check("BackwardInplaceOption", pair.operand, "output", outputs);
    check("BackwardInplaceOption", pair.result, "input", inputs);
  }
}

void CheckDevices(const Graph& graph, const BindOptions& options) {
  std::set<Context> devices;
  for (const Graph::Value& value : graph.values) devices.insert(value.ctx);
  for (const Context device : devices) {
    if (device.is_gpu()) gpu::RequireDevice(device.id);
  }
  const DType type = options.compute_type;
  if (type == DType::kFloat32) return;
  Require(type == DType::kBfloat16 || type == DType::kFloat16, "Bind: compute_type is ", type,
          "; expected float32, bfloat16 or float16");
  Require(std::ranges::any_of(devices, &Context::is_gpu), "Bind: compute_type ", type,
          " needs a GPU, but the executor is on ", *devices.begin());
  Require(type != DType::kFloat16 || devices.size() == 1,
          "Bind: compute_type float16 keeps its loss scale on one device, but the groups are on ",
          devices.size(), "; use bfloat16");
  Require(options.optimize, "Bind: compute_type ", type, " needs optimize");
}

// Of a graph whose shapes and types are known.
Plan PlanGraph(Graph& graph, const ContextMap& places, const BindOptions& options,
               const StepOptions& step_options, const Engine& engine) {
  const ScopedCpuThreads threads(engine.cpu_threads());
  const bool stepwise = step_options.stepwise;
  PlaceOnDevices(graph, options.ctx, options.group_to_ctx, places);
  CheckDevices(graph, options);
  for (const Graph::Op& op : graph.ops) CheckDeclarations(op);
  if (!options.group_to_ctx.empty()) InsertTransfers(graph);
  if (options.optimize && !stepwise) {
    Fuse(graph);
    ChooseFormats(graph, options.compute_type);
  }
  SeparateOutputs(graph);
  Plan plan = PlanSteps(graph, step_options);
  if (!options.group_to_ctx.empty() && !stepwise) OrderSteps(plan);
  if (options.recompute && !stepwise) PlanRecomputation(plan);
  PlanMemory(plan);
  PlanSegments(plan, options.bucket_bytes, stepwise);
  return plan;
}

}  // namespace

Plan Compile(const Symbol& symbol, const BindArrays& arrays, const BindOptions& options,
             Engine& engine, bool stepwise) {
  Require(!EntriesOf(symbol).empty(), "Bind: the symbol has no outputs");
  Graph graph(symbol);
  const std::vector<std::string> arguments = graph.NamesOf(graph.arguments);
  const std::vector<std::string> aux_states = graph.NamesOf(graph.aux_states);
  CheckArrays("argument", arrays.arguments, arguments, options, engine);
  CheckArrays("auxiliary state", arrays.aux_states, aux_states, options, engine);
  CheckArrays("gradient", arrays.gradients, arguments, options, engine);
  Known known;
  AddKnown("argument", arrays.arguments, arguments, known);
  AddKnown("auxiliary state", arrays.aux_states, aux_states, known);
  const StepOptions step_options{CompleteRequests(arrays), options.deterministic, stepwise};

  InferShapes(graph, known.shapes);
  InferTypes(graph, known.types);
  return PlanGraph(graph, known.places, options, step_options, engine);
}

int64_t PlanArenaBytes(const Symbol& symbol, const BindInputs& inputs) {
  Graph graph(symbol);
  InferShapes(graph, inputs.shapes);
  InferTypes(graph, inputs.types);
  StepOptions step_options;
  for (const int index : graph.arguments) {
    const Graph::Value& value = graph.values[index];
    if (inputs.shapes.contains(value.name) || inputs.frozen.contains(value.name)) continue;
    if (HasGradient(value.spec.dtype)) step_options.requests[value.name] = inputs.request;
  }
  return PlanGraph(graph, {}, {}, step_options, Engine::Default()).arena_bytes();
}

}  // namespace shoal
