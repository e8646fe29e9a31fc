#include <algorithm>
#include <string_view>
#include <unordered_set>

#include <shoal/engine/error.h>
#include <shoal/graph/executor.h>

#include "engine/gpu.h"
#include "engine/text.h"
#include "graph/executor_impl.h"
#include "graph/naming.h"
#include "graph/passes.h"

namespace shoal {
namespace {

void CheckFrozen(const Graph& graph, const std::set<std::string>& frozen) {
  if (frozen.empty()) return;
  const std::vector<std::string> arguments = graph.NamesOf(graph.arguments);
  const std::unordered_set<std::string_view> known(arguments.begin(), arguments.end());
  for (const std::string& name : frozen) {
    if (known.contains(name)) continue;
    Fail("SimpleBind: cannot freeze '", name, "', which is no argument; ",
         SuggestName(name, arguments));
  }
}

// Finds or allocates the arrays of a graph whose shapes and types are known.
class Provider {
 public:
  Provider(const BindInputs& inputs, const BindArrays& donor, SharedMemory& memory)
      : inputs_(inputs), donor_(donor), memory_(memory) {}

  BindArrays Run(Graph& graph, const BindOptions& options) {
    PlaceOnDevices(graph, options.ctx, options.group_to_ctx, ListDonatedPlaces());
    BindArrays arrays;
    for (const int index : graph.arguments) {
      const Graph::Value& value = graph.values[index];
      if (inputs_.shapes.contains(value.name)) {
        arrays.arguments[value.name] = ProvideInput(value);
        continue;
      }
      arrays.arguments[value.name] = Provide(value, donor_.arguments, memory_.variables);
      if (inputs_.request == OpRequest::kNull || inputs_.frozen.contains(value.name) ||
          !HasGradient(value.spec.dtype)) {
        continue;
      }
      arrays.gradients[value.name] = Provide(value, donor_.gradients, memory_.gradients);
      if (inputs_.request != OpRequest::kWrite) arrays.requests[value.name] = inputs_.request;
    }
    for (const int index : graph.aux_states) {
      const Graph::Value& value = graph.values[index];
      arrays.aux_states[value.name] = inputs_.shapes.contains(value.name)
                                          ? Allocate(value, value.spec.shape)
                                          : Provide(value, donor_.aux_states, memory_.variables);
    }
    return arrays;
  }

 private:
  static bool Suits(const NDArray& array, const Graph::Value& value) {
    return !array.is_null() && array.dtype() == value.spec.dtype && array.ctx() == value.ctx;
  }

  ContextMap ListDonatedPlaces() const {
    ContextMap places;
    for (const ArrayMap* map : {&donor_.arguments, &donor_.aux_states}) {
      for (const auto& [name, array] : *map) {
        if (!inputs_.shapes.contains(name)) places[name] = array.ctx();
      }
    }
    return places;
  }

  NDArray Allocate(const Graph::Value& value, const Shape& shape) const {
    NDArray array = NamingOperator("SimpleBind: variable", value.name, [&] {
      return NDArray(shape, value.ctx, value.spec.dtype, memory_.engine());
    });
    array.SetZero();
    return array;
  }

  NDArray Provide(const Graph::Value& value, const ArrayMap& donated, ArrayMap& earlier) const {
    if (const auto found = donated.find(value.name); found != donated.end()) {
      const NDArray& array = found->second;
      Require(array.shape() == value.spec.shape && array.dtype() == value.spec.dtype,
              "SimpleBind: '", value.name, "' is ", value.spec, " here but ", array.dtype(), " ",
              array.shape(), " in shared_exec; if it is an input, give its shape");
      return array;
    }
    NDArray& array = earlier[value.name];
    if (!Suits(array, value) || array.shape() != value.spec.shape) {
      array = Allocate(value, value.spec.shape);
    }
    return array;
  }

  // Shared memory at least doubles, so that ever larger inputs leave few blocks behind.
  NDArray ProvideInput(const Graph::Value& value) const {
    if (!inputs_.share_inputs) return Allocate(value, value.spec.shape);
    NDArray& flat = memory_.inputs[value.name];
    const int64_t room = Suits(flat, value) ? flat.size() : 0;
    const int64_t size = value.spec.shape.size();
    if (room < size) flat = Allocate(value, {std::max(size, 2 * room)});
    return FrontOf(flat, value.spec.shape);
  }

  const BindInputs& inputs_;
  const BindArrays& donor_;
  SharedMemory& memory_;
};

BindArrays ProvideArrays(const Symbol& symbol, const BindInputs& inputs, const BindOptions& options,
                         const BindArrays& donor, SharedMemory& memory) {
  Graph graph(symbol);
  InferShapes(graph, inputs.shapes);
  InferTypes(graph, inputs.types);
  CheckFrozen(graph, inputs.frozen);
  return Provider(inputs, donor, memory).Run(graph, options);
}

}  // namespace

Executor Executor::SimpleBind(const Symbol& symbol, const BindInputs& inputs,
                              const BindOptions& options) {
  if (options.ctx.is_gpu()) gpu::RequireDevice(options.ctx.id);
  const Executor* donor = options.shared_exec;
  Engine* engine = inputs.engine;
  if (engine == nullptr) engine = donor != nullptr ? &donor->engine() : &Engine::Default();
  std::shared_ptr<SharedMemory> memory = Impl::MemoryFor(options, *engine);
  Require(&memory->engine() == engine,
          "SimpleBind: shared_exec belongs to another engine than the one given");

  const BindArrays none;
  BindArrays arrays = ProvideArrays(symbol, inputs, options,
                                    donor != nullptr ? donor->impl().arrays : none, *memory);
  return Executor(std::make_unique<Impl>(std::make_shared<Recipe>(symbol, options),
                                         std::move(arrays), std::move(memory)));
}

}  // namespace shoal
