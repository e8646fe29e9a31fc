#include <algorithm>
#include <optional>
#include <set>

#include "bindings/arguments.h"
#include "bindings/executor.h"
#include "bindings/guard.h"
#include "bindings/returned.h"
#include "bindings/symbol.h"
#include "graph/passes.h"
#include "worker/model.h"

// MXNet's SimpleBind lets the caller say which arrays are shared, where Executor::SimpleBind
// decides.

namespace shoal::capi {
namespace {

using Requests = std::map<std::string, OpRequest>;

OpRequest ParseRequest(const std::string& text) {
  if (text == "write") return OpRequest::kWrite;
  if (text == "add") return OpRequest::kAdd;
  Require(text == "null", "a gradient's request is '", text, "'; expected null, write or add");
  return OpRequest::kNull;
}

// Those that are not kNull.
Requests ReadRequests(const std::vector<std::string>& arguments, uint32_t count, const char** names,
                      const char** types) {
  if (types == nullptr) return {};
  const std::vector<std::string> texts =
      ReadTexts(types, std::max(count, 1U), "provided_grad_req_types");
  const bool by_name = names != nullptr && count > 0;
  Require(by_name || count == 0 || count == arguments.size(), "the symbol has ", arguments.size(),
          " arguments, but there are ", count, " requests");
  const std::vector<std::string> keys =
      by_name ? ReadTexts(names, count, "provided_grad_req_names") : arguments;
  Requests requests;
  for (size_t i = 0; i < keys.size(); ++i) {
    const OpRequest request = ParseRequest(texts[count == 0 ? 0 : i]);
    if (request != OpRequest::kNull) requests[keys[i]] = request;
  }
  return requests;
}

void RequireDense(const std::vector<std::string>& names, std::span<const int> storage_types) {
  for (size_t i = 0; i < names.size(); ++i) {
    Require(storage_types[i] <= 0, "'", names[i], "' has the storage type ", storage_types[i],
            ", but all arrays are dense (0)");
  }
}

NDArray Zeros(const Graph::Value& value) {
  NDArray array(value.spec.shape, value.ctx, value.spec.dtype);
  array.SetZero();
  return array;
}

// Where the arrays of a graph come from, once it has its shapes, types and places.
struct Sharing {
  BindArrays Provide(const Graph& graph, const Requests& requests) {
    BindArrays arrays;
    for (const int index : graph.arguments) {
      const Graph::Value& value = graph.values[index];
      const bool shared = donor != nullptr && names.contains(value.name);
      arrays.arguments[value.name] =
          shared ? Borrow(donor->arg_dict(), value) : View(value.name, value);
      if (!requests.contains(value.name) || !HasGradient(value.spec.dtype)) continue;
      arrays.requests[value.name] = requests.at(value.name);
      arrays.gradients[value.name] =
          shared ? Borrow(donor->grad_dict(), value) : View("grad of " + value.name, value);
    }
    for (const int index : graph.aux_states) {
      const Graph::Value& value = graph.values[index];
      arrays.aux_states[value.name] =
          donor != nullptr ? Borrow(donor->aux_dict(), value) : Zeros(value);
    }
    return arrays;
  }

  static NDArray Borrow(const ArrayMap& arrays, const Graph::Value& value) {
    const auto found = arrays.find(value.name);
    if (found == arrays.end()) return Zeros(value);
    const NDArray& array = found->second;
    Require(array.shape() == value.spec.shape && array.dtype() == value.spec.dtype, "'", value.name,
            "' is ", value.spec, " here but ", array.dtype(), " ", array.shape(),
            " in shared_exec");
    return array;
  }

  // A buffer that does not suit is replaced.
  NDArray View(const std::string& key, const Graph::Value& value) {
    if (!buffers) return Zeros(value);
    NDArray& buffer = (*buffers)[key];
    const int64_t size = value.spec.shape.size();
    if (buffer.size() < size || buffer.dtype() != value.spec.dtype || buffer.ctx() != value.ctx) {
      buffer = Zeros(value);
    }
    return buffer.Reshape({buffer.size()}).Slice(0, size).Reshape(value.spec.shape);
  }

  const Executor* donor = nullptr;
  std::set<std::string> names;  // The arguments to take from the donor.
  std::optional<ArrayMap> buffers;
};

std::optional<ArrayMap> ReadBuffers(const int* count, const char** names, NDArrayHandle* handles) {
  if (count == nullptr || *count < 0) return std::nullopt;
  return ByName(ReadTexts(names, *count, "shared_buffer_name_list"),
                ReadArrays(handles, *count, "shared_buffer_handle_list"));
}

void ReturnBufferNames(const ArrayMap& buffers, int* count, const char*** out) {
  std::vector<std::string> names;
  for (const auto& [name, array] : buffers) names.push_back(name);
  uint32_t returned = 0;
  ReturnTexts(std::move(names), &returned, out);
  *count = static_cast<int>(returned);
}

}  // namespace

extern "C" int MXExecutorSimpleBindEx(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys,
    const char** g2c_keys, const int* g2c_dev_types, const int* g2c_dev_ids,
    uint32_t provided_grad_req_list_len, const char** provided_grad_req_names,
    const char** provided_grad_req_types, uint32_t num_provided_arg_shapes,
    const char** provided_arg_shape_names, const int* provided_arg_shape_data,
    const uint32_t* provided_arg_shape_idx, uint32_t num_provided_arg_dtypes,
    const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names,
    const int* provided_arg_stypes, uint32_t num_shared_arg_names,
    const char** shared_arg_name_list, int* shared_buffer_len, const char** shared_buffer_name_list,
    NDArrayHandle* shared_buffer_handle_list, const char*** updated_shared_buffer_name_list,
    NDArrayHandle** updated_shared_buffer_handle_list, uint32_t* num_in_args,
    NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out) {
  return Guard([&] {
    const BindResults results{num_in_args, in_args, arg_grads, num_aux_states, aux_states, out};
    results.Check();
    const Symbol& symbol = ReadSymbol(symbol_handle);
    const BindOptions options = ReadBindOptions(dev_type, dev_id, num_g2c_keys, g2c_keys,
                                                g2c_dev_types, g2c_dev_ids, shared_exec_handle);
    RequireDense(
        ReadTexts(provided_arg_stype_names, num_provided_arg_stypes, "provided_arg_stype_names"),
        ReadList(provided_arg_stypes, num_provided_arg_stypes, "provided_arg_stypes"));
    const Requests requests = ReadRequests(symbol.ListArguments(), provided_grad_req_list_len,
                                           provided_grad_req_names, provided_grad_req_types);

    Graph graph(symbol);
    InferShapes(graph, ReadNamedShapes(num_provided_arg_shapes, provided_arg_shape_names,
                                       provided_arg_shape_idx, provided_arg_shape_data));
    InferTypes(graph, ReadTypes(ReadTexts(provided_arg_dtype_names, num_provided_arg_dtypes,
                                          "provided_arg_dtype_names"),
                                ReadList(provided_arg_dtypes, num_provided_arg_dtypes,
                                         "provided_arg_dtypes")));
    PlaceOnDevices(graph, options.ctx, options.group_to_ctx, {});

    const auto shared =
        ReadTexts(shared_arg_name_list, num_shared_arg_names, "shared_arg_name_list");
    Sharing sharing{
        options.shared_exec,
        {shared.begin(), shared.end()},
        ReadBuffers(shared_buffer_len, shared_buffer_name_list, shared_buffer_handle_list)};
    HeldExecutor held{symbol, options.ctx,
                      Executor(symbol, sharing.Provide(graph, requests), options)};
    if (!sharing.buffers) return static_cast<void>(results.Return(std::move(held)));
    NDArrayHandle*& buffers =
        Deref(updated_shared_buffer_handle_list, "updated_shared_buffer_handle_list");
    ReturnBufferNames(*sharing.buffers, shared_buffer_len, updated_shared_buffer_name_list);
    buffers = results.Return(std::move(held), *sharing.buffers);
  });
}

}  // namespace shoal::capi
