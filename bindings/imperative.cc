#include <mxnet/c_api.h>

#include <algorithm>
#include <optional>

#include <shoal/graph/autograd.h>
#include <shoal/graph/deferred.h>
#include <shoal/graph/imperative.h>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/operators.h"
#include "bindings/returned.h"
#include "bindings/symbol.h"
#include "engine/text.h"

namespace shoal::capi {
namespace {

// "cpu", "cpu(0)", "gpu(1)" or "cpu_pinned(0)".
Context ParseContext(std::string_view text) {
  const size_t open = std::min(text.find('('), text.size());
  const std::string_view device = text.substr(0, open);
  std::optional<int> id = 0;
  if (open < text.size()) {
    id = text.ends_with(')') ? ParseNumber<int>(text.substr(open + 1, text.size() - open - 2))
                             : std::nullopt;
  }
  const int type = device == "cpu" ? 1 : device == "gpu" ? 2 : device == "cpu_pinned" ? 3 : 0;
  Require(id && type != 0, "ctx is '", text, "'; expected one such as cpu(0) or gpu(1)");
  return ReadContext(type, *id);
}

Context PlaceOfCall(const std::vector<NDArray>& inputs, const std::vector<NDArray>& outputs,
                    const Attributes& settings) {
  for (const NDArray& output : outputs) {
    if (!output.is_null()) return output.ctx();
  }
  if (!inputs.empty()) return inputs.front().ctx();
  const auto given = settings.find("ctx");
  return given == settings.end() || given->second.empty() ? Context::Cpu()
                                                          : ParseContext(given->second);
}

// Unlike the operator _copy, it converts to its target's type.
void CopyInto(const NDArray& source, const NDArray& target) {
  const CallOptions options{.outputs = {target}, .ctx = target.ctx()};
  if (source.dtype() != target.dtype()) {
    Invoke("Cast", {source}, {{"dtype", std::string(NameOf(target.dtype()))}}, options);
  } else if (autograd::IsRecording() || deferred::IsDeferring()) {
    Invoke("_copyto", {source}, {}, options);
  } else {
    Require(source.shape() == target.shape(), "_copyto: cannot copy the shape ", source.shape(),
            " to ", target.shape());
    source.CopyTo(target);
  }
}

std::vector<NDArray> Call(const std::string& op, const std::vector<NDArray>& inputs,
                          Attributes settings, std::vector<NDArray> outputs) {
  const bool has_target = outputs.size() == 1 && !outputs[0].is_null();
  if (has_target && op == "_copyto" && inputs.size() == 1) {
    CopyInto(inputs[0], outputs[0]);
    return outputs;
  }
  // An operator that only fills its output takes that one's type.
  if (has_target && inputs.empty()) settings.emplace("dtype", NameOf(outputs[0].dtype()));
  const Context ctx = PlaceOfCall(inputs, outputs, settings);
  return InvokeAll(op, inputs, settings, {.outputs = std::move(outputs), .ctx = ctx});
}

// `previous` may be null.
void SetMode(bool (*set)(bool), int mode, int* previous) {
  const bool before = set(mode != 0);
  if (previous != nullptr) *previous = before ? 1 : 0;
}

autograd::BackwardOptions ReadBackwardOptions(uint32_t count, NDArrayHandle* ograd_handles,
                                              int retain_graph) {
  return {ReadOptionalArrays(ograd_handles, count, "ograd_handles"), retain_graph != 0};
}

}  // namespace

extern "C" {

int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, int num_params,
                       const char** param_keys, const char** param_vals) {
  return Guard([&] {
    int& count = Deref(num_outputs, "num_outputs");
    NDArrayHandle* given = Deref(outputs, "outputs");
    Require(given == nullptr || count > 0, "*outputs is a list of ", count,
            " arrays; set it to null for new ones");
    std::vector<NDArray> targets;
    for (NDArrayHandle handle : ReadList(given, given != nullptr ? count : 0, "outputs")) {
      targets.push_back(Unwrap<NDArray>(handle, "an output"));
    }
    const std::vector<NDArray> results =
        Call(ReadOperator(creator), ReadArrays(inputs, num_inputs, "inputs"),
             ReadSettings(num_params, param_keys, param_vals), std::move(targets));
    if (given == nullptr) {
      uint32_t returned = 0;
      ReturnArrays(results, &returned, outputs);
      count = static_cast<int>(returned);
      return;
    }
    for (int i = 0; i < count; ++i) {
      if (auto& target = Unwrap<NDArray>(given[i]); target.is_null()) target = results[i];
    }
  });
}

int MXAutogradSetIsRecording(int is_recording, int* prev) {
  return Guard([&] { SetMode(autograd::SetRecording, is_recording, prev); });
}

int MXAutogradSetIsTraining(int is_training, int* prev) {
  return Guard([&] { SetMode(autograd::SetTraining, is_training, prev); });
}

int MXAutogradIsRecording(bool* curr) {
  return Guard([&] { Deref(curr, "curr") = autograd::IsRecording(); });
}

int MXAutogradIsTraining(bool* curr) {
  return Guard([&] { Deref(curr, "curr") = autograd::IsTraining(); });
}

int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                            NDArrayHandle* grad_handles) {
  return Guard([&] {
    const std::vector<NDArray> variables = ReadArrays(var_handles, num_var, "var_handles");
    const std::vector<NDArray> gradients =
        ReadOptionalArrays(grad_handles, num_var, "grad_handles");
    const std::span<uint32_t> requests = ReadList(reqs_array, num_var, "reqs_array");
    for (uint32_t i = 0; i < num_var; ++i) {
      autograd::MarkVariable(variables[i], gradients[i], ReadRequest(requests[i]));
    }
  });
}

int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                       NDArrayHandle* ograd_handles, int retain_graph) {
  return Guard([&] {
    const std::vector<NDArray> heads = ReadArrays(output_handles, num_output, "output_handles");
    autograd::Backward(heads, ReadBackwardOptions(num_output, ograd_handles, retain_graph));
  });
}

int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                         NDArrayHandle* ograd_handles, uint32_t num_variables,
                         NDArrayHandle* var_handles, int retain_graph, int create_graph,
                         int /*is_train*/, NDArrayHandle** grad_handles, int** grad_stypes) {
  return Guard([&] {
    Require(create_graph == 0, "create_graph is set, but there are no gradients of gradients");
    const std::vector<NDArray> heads = ReadArrays(output_handles, num_output, "output_handles");
    const auto options = ReadBackwardOptions(num_output, ograd_handles, retain_graph);
    if (num_variables == 0) return autograd::Backward(heads, options);
    Deref(grad_handles, "grad_handles");
    const std::vector<NDArray> variables = ReadArrays(var_handles, num_variables, "var_handles");
    ReturnArrays(autograd::Gradients(heads, variables, options), &num_variables, grad_handles);
    std::vector<int>& dense = Returned::ToThisThread().storage_types;
    dense.assign(num_variables, 0);
    if (grad_stypes != nullptr) *grad_stypes = dense.data();
  });
}

int MXAutogradGetSymbol(NDArrayHandle handle, SymbolHandle* out) {
  return Guard([&] { ReturnSymbol(autograd::GetSymbol({ReadArray(handle, "handle")}), out); });
}

int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out) {
  return Guard([&] {
    const NDArray gradient = autograd::GradientOf(ReadArray(handle, "handle"));
    Deref(out, "out") = nullptr;
    if (!gradient.is_null()) ReturnHandle(gradient, out);
  });
}

int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out) {
  return Guard([&] { ReturnHandle(ReadArray(handle, "handle").Detach(), out); });
}

int MXNDArrayIsDeferredCompute(int* curr) {
  return Guard([&] { Deref(curr, "curr") = deferred::IsDeferring() ? 1 : 0; });
}

int MXNDArraySetIsDeferredCompute(int deferred_compute_enabled, int* prev) {
  return Guard([&] { SetMode(deferred::SetDeferring, deferred_compute_enabled, prev); });
}

int MXNDArraySetDeferredComputeVariable(NDArrayHandle* arrays, SymbolHandle* variables, int num) {
  return Guard([&] {
    const std::vector<NDArray> read = ReadArrays(arrays, num, "arrays");
    const std::vector<Symbol> symbols = ReadSymbols(variables, num, "variables");
    for (int i = 0; i < num; ++i) deferred::SetVariable(read[i], symbols[i]);
  });
}

int MXNDArrayGetDeferredComputeSymbol(NDArrayHandle* output_handles, int num_outputs,
                                      SymbolHandle* out) {
  return Guard([&] {
    ReturnSymbol(deferred::GetSymbol(ReadArrays(output_handles, num_outputs, "output_handles")),
                 out);
  });
}

int MXNDArrayClearDeferredCompute(NDArrayHandle* arrays, int num) {
  return Guard([&] {
    for (const NDArray& array : ReadArrays(arrays, num, "arrays")) deferred::Clear(array);
  });
}

}  // extern "C"

}  // namespace shoal::capi
