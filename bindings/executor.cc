#include "bindings/executor.h"

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/process.h"
#include "bindings/returned.h"
#include "bindings/symbol.h"
#include "worker/model.h"

namespace shoal::capi {
namespace {

Executor& ReadExecutor(ExecutorHandle handle) { return Unwrap<HeldExecutor>(handle).executor; }

ArrayMap ReadNamedArrays(const std::vector<std::string>& names, NDArrayHandle* handles,
                         uint32_t count, const char* what) {
  Require(count == names.size(), what, " has ", count, " arrays, but the symbol takes ",
          names.size());
  return ByName(names, ReadArrays(handles, count, what));
}

void Bind(SymbolHandle symbol_handle, const BindOptions& options, uint32_t len,
          NDArrayHandle* in_args, NDArrayHandle* arg_grad_store, uint32_t* grad_req_type,
          uint32_t aux_states_len, NDArrayHandle* aux_states, ExecutorHandle* out) {
  const Symbol& symbol = ReadSymbol(symbol_handle);
  const std::vector<std::string> names = symbol.ListArguments();
  BindArrays arrays{.arguments = ReadNamedArrays(names, in_args, len, "in_args"),
                    .aux_states = ReadNamedArrays(symbol.ListAuxiliaryStates(), aux_states,
                                                  aux_states_len, "aux_states")};
  const std::vector<NDArray> gradients = ReadOptionalArrays(arg_grad_store, len, "arg_grad_store");
  for (uint32_t i = 0; i < len; ++i) {
    if (gradients[i].is_null()) continue;
    const OpRequest request = ReadRequest(ReadList(grad_req_type, len, "grad_req_type")[i]);
    if (request == OpRequest::kNull) continue;
    arrays.gradients[names[i]] = gradients[i];
    arrays.requests[names[i]] = request;
  }
  ReturnHandle(HeldExecutor{symbol, options.ctx, Executor(symbol, std::move(arrays), options)},
               out);
}

void Backward(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads) {
  Executor& executor = ReadExecutor(handle);
  ReadList(head_grads, len, "head_grads");
  if (executor.grad_dict().empty()) return;  // MXNet takes that as nothing to do.
  executor.Backward(ReadOptionalArrays(head_grads, len, "head_grads"));
}

}  // namespace

BindOptions ReadBindOptions(int dev_type, int dev_id, uint32_t num_groups, const char** groups,
                            const int* dev_types, const int* dev_ids, ExecutorHandle shared_exec) {
  BindOptions options{.ctx = ReadContext(dev_type, dev_id)};
  if (shared_exec != nullptr) {
    options.shared_exec = &Unwrap<HeldExecutor>(shared_exec, "shared_exec").executor;
  }
  const std::vector<std::string> names = ReadTexts(groups, num_groups, "the groups' names");
  const std::span<const int> types = ReadList(dev_types, num_groups, "the groups' dev_types");
  const std::span<const int> ids = ReadList(dev_ids, num_groups, "the groups' dev_ids");
  for (uint32_t i = 0; i < num_groups; ++i) {
    options.group_to_ctx[names[i]] = ReadContext(types[i], ids[i]);
  }
  return options;
}

void BindResults::Check() const {
  Deref(num_in_args, "num_in_args");
  Deref(in_args, "in_args");
  Deref(arg_grads, "arg_grads");
  Deref(num_aux_states, "num_aux_states");
  Deref(aux_states, "aux_states");
  Deref(out, "out");
}

NDArrayHandle* BindResults::Return(HeldExecutor held, const ArrayMap& more) const {
  const std::vector<std::string> arguments = held.symbol.ListArguments();
  const std::vector<std::string> aux = held.symbol.ListAuxiliaryStates();
  std::vector<void*>& handles = Returned::ToThisThread().handles;
  handles.clear();
  const auto add = [&handles](const std::vector<std::string>& names, const ArrayMap& arrays) {
    for (const std::string& name : names) {
      handles.push_back(arrays.contains(name) ? NewHandle(arrays.at(name)) : nullptr);
    }
  };
  add(arguments, held.executor.arg_dict());
  add(arguments, held.executor.grad_dict());
  add(aux, held.executor.aux_dict());
  for (const auto& [name, array] : more) handles.push_back(NewHandle(array));
  *num_in_args = arguments.size();
  *num_aux_states = aux.size();
  *in_args = handles.data();
  *arg_grads = *in_args + arguments.size();
  *aux_states = *arg_grads + arguments.size();
  *out = NewHandle(std::move(held));
  return *aux_states + aux.size();
}

MonitorCallback ReadMonitor(ExecutorMonitorCallback callback, void* callback_handle) {
  if (callback == nullptr) return nullptr;
  return [=](const std::string& name, const NDArray& value) {
    callback(name.c_str(), NewHandle(value), callback_handle);
  };
}

extern "C" {

int MXExecutorBind(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t len,
                   NDArrayHandle* in_args, NDArrayHandle* arg_grad_store, uint32_t* grad_req_type,
                   uint32_t aux_states_len, NDArrayHandle* aux_states, ExecutorHandle* out) {
  return Guard([&] {
    Bind(symbol_handle, {.ctx = ReadContext(dev_type, dev_id)}, len, in_args, arg_grad_store,
         grad_req_type, aux_states_len, aux_states, out);
  });
}

int MXExecutorBindEX(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_map_keys,
                     const char** map_keys, const int* map_dev_types, const int* map_dev_ids,
                     uint32_t len, NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                     uint32_t* grad_req_type, uint32_t aux_states_len, NDArrayHandle* aux_states,
                     ExecutorHandle shared_exec, ExecutorHandle* out) {
  return Guard([&] {
    const BindOptions options = ReadBindOptions(dev_type, dev_id, num_map_keys, map_keys,
                                                map_dev_types, map_dev_ids, shared_exec);
    Bind(symbol_handle, options, len, in_args, arg_grad_store, grad_req_type, aux_states_len,
         aux_states, out);
  });
}

int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                        uint32_t /*num_map_keys*/, const char** /*map_keys*/,
                        const int* /*map_dev_types*/, const int* /*map_dev_ids*/,
                        uint32_t num_provided_arg_shapes, const char** provided_arg_shape_names,
                        const int* provided_arg_shape_data, const uint32_t* provided_arg_shape_idx,
                        uint32_t* num_in_args, NDArrayHandle** in_args, NDArrayHandle** arg_grads,
                        uint32_t* num_aux_states, NDArrayHandle** aux_states,
                        ExecutorHandle shared_exec, ExecutorHandle* out) {
  return Guard([&] {
    const BindResults results{num_in_args, in_args, arg_grads, num_aux_states, aux_states, out};
    results.Check();
    const auto& old = Unwrap<HeldExecutor>(shared_exec, "shared_exec");
    const Context ctx = ReadContext(dev_type, dev_id);
    Require(ctx == old.ctx, "shared_exec is on ", old.ctx, ", and cannot move to ", ctx);
    const ShapeMap shapes = ReadNamedShapes(num_provided_arg_shapes, provided_arg_shape_names,
                                            provided_arg_shape_idx, provided_arg_shape_data);
    const ReshapeOptions options{partial_shaping != 0, allow_up_sizing != 0};
    results.Return({old.symbol, ctx, old.executor.Reshape(shapes, options)});
  });
}

int MXExecutorFree(ExecutorHandle handle) {
  return Guard([&] { FreeHandle<HeldExecutor>(handle); });
}

int MXExecutorForward(ExecutorHandle handle, int is_train) {
  return Guard([&] {
    Executor& executor = ReadExecutor(handle);
    executor.SetRandomPosition(TakeRandomPosition());
    executor.Forward(is_train != 0);
  });
}

int MXExecutorBackward(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads) {
  return Guard([&] { Backward(handle, len, head_grads); });
}

int MXExecutorBackwardEx(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads,
                         int /*is_train*/) {
  return Guard([&] { Backward(handle, len, head_grads); });
}

int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out) {
  return Guard([&] { ReturnArrays(ReadExecutor(handle).outputs(), out_size, out); });
}

int MXExecutorPrint(ExecutorHandle handle, const char** out_str) {
  return Guard([&] { ReturnText(ReadExecutor(handle).DebugStr(), out_str); });
}

int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                   void* callback_handle, bool monitor_all) {
  return Guard([&] {
    ReadExecutor(handle).SetMonitorCallback(ReadMonitor(callback, callback_handle), monitor_all);
  });
}

}  // extern "C"

}  // namespace shoal::capi
