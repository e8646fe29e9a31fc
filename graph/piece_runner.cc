#include "graph/piece_runner.h"

#include <shoal/engine/error.h>

#include "graph/shared_memory.h"

namespace shoal {

PieceRunner::PieceRunner(const Partition& partition, const Partition::Piece& piece,
                         const BindArrays& held, std::set<std::string> shared, BindOptions options,
                         Engine& engine)
    : partition_(partition),
      piece_(piece),
      held_(held),
      shared_(std::move(shared)),
      options_(std::move(options)),
      engine_(engine) {}

NDArray PieceRunner::Room(Slot& slot, const std::string& name, const TensorSpec& spec) const {
  NDArray& flat = slot.rooms[name];
  if (flat.is_null() || flat.size() < spec.shape.size()) {
    flat = NDArray({spec.shape.size()}, options_.ctx, spec.dtype, engine_);
  }
  return FrontOf(flat, spec.shape);
}

BindArrays PieceRunner::ArraysFor(Slot& slot, const Graph& shaped, OpRequest request) const {
  const auto differentiates = [&](int value) {
    return request != OpRequest::kNull && partition_.WantsGradient(value);
  };
  BindArrays arrays;
  for (const int value : piece_.variables) {
    const std::string& name = shaped.values[value].name;
    const TensorSpec& spec = shaped.values[value].spec;
    arrays.arguments[name] = partition_.IsInput(value)         ? Room(slot, "input " + name, spec)
                             : held_.aux_states.contains(name) ? held_.aux_states.at(name)
                                                               : held_.arguments.at(name);
    if (!differentiates(value)) continue;
    arrays.gradients[name] = held_.gradients.at(name);
    arrays.requests[name] = shared_.contains(name) ? OpRequest::kAdd : request;
  }
  for (const int value : piece_.aux_states) {
    const std::string& name = shaped.values[value].name;
    arrays.aux_states[name] = held_.aux_states.at(name);
  }
  for (const int link : piece_.incoming) {
    const int value = partition_.links()[link].value;
    const TensorSpec& spec = shaped.values[value].spec;
    const std::string name = partition_.NameOf(value);
    arrays.arguments[name] = Room(slot, StrCat("value ", link), spec);
    if (differentiates(value)) arrays.gradients[name] = Room(slot, StrCat("gradient ", link), spec);
  }
  return arrays;
}

Executor& PieceRunner::Bind(int slot, const Graph& shaped, OpRequest request) {
  Slot& own = slots_[slot];
  const auto bound = own.executors.find({&shaped, request});
  if (bound != own.executors.end()) return bound->second;
  // Binding times convolutions, which needs an idle GPU, and frees memory, which can deadlock with
  // a running transfer.
  if (options_.ctx.is_gpu()) engine_.WaitForAll();
  BindOptions options = options_;
  if (!own.executors.empty()) options.shared_exec = &own.executors.begin()->second;
  const Symbol symbol = partition_.SymbolOf(piece_, shaped);
  BindArrays arrays = ArraysFor(own, shaped, request);
  // Only arrays tell a plain bind its engine.
  Executor executor = arrays.arguments.empty()
                          ? Executor::SimpleBind(symbol, {.engine = &engine_}, options)
                          : Executor(symbol, std::move(arrays), options);
  return own.executors.emplace(std::pair(&shaped, request), std::move(executor)).first->second;
}

Executor& PieceRunner::Enter(int slot, const Graph& shaped, OpRequest request) {
  Executor& executor = Bind(slot, shaped, request);
  Executor* last = std::exchange(slots_[slot].current, &executor);
  if (last != nullptr && last != &executor) last->ReleaseOutputs();
  return executor;
}

NDArray PieceRunner::ReturnedGradient(int slot, int link, const TensorSpec& spec) {
  return Room(slots_.at(slot), StrCat("gradient ", link), spec);
}

}  // namespace shoal
