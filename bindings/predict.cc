#include <mxnet/c_predict_api.h>

#include <shoal/data/params.h>

#include "bindings/arguments.h"
#include "bindings/executor.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/predictor.h"
#include "bindings/process.h"
#include "bindings/returned.h"
#include "data/convert.h"
#include "data/params_file.h"

namespace shoal::capi {
namespace {

// Sparse arrays become dense, within the limit that ListStoredArrays sets.
std::vector<NamedArray> ReadParams(const void* bytes, int size) {
  const auto file = ReadList(static_cast<const std::byte*>(bytes), size, "the .params file");
  std::vector<NamedArray> arrays;
  for (const StoredArray& stored : ListStoredArrays("the buffer", file)) {
    NDArray array;
    if (stored.shape.ndim() > 0) {
      array = NDArray(stored.shape, Context::Cpu(), stored.dtype);
      stored.Read(stored.dtype, array.bytes());
    }
    arrays.push_back({stored.name, array});
  }
  return arrays;
}

// The outputs of these layers, or with none the symbol's own.
Symbol SelectOutputs(const Symbol& symbol, const std::vector<std::string>& layers) {
  if (layers.empty()) return symbol;
  const Symbol internals = symbol.GetInternals();
  std::vector<Symbol> outputs;
  outputs.reserve(layers.size());
  for (const std::string& layer : layers) outputs.push_back(internals.GetOutput(layer + "_output"));
  return Symbol::Group(outputs);
}

// The arguments that every MXPredCreate starts with.
struct ModelArguments {
  LoadedModel Load(const std::vector<std::string>& layers = {}, const TypeMap& types = {}) const {
    return {SelectOutputs(Symbol::FromJson(&Deref(json, "symbol_json_str")), layers),
            ReadParams(params, params_size), ReadContext(dev_type, dev_id),
            ReadNamedShapes(num_inputs, keys, starts, extents), types};
  }

  const char* json;
  const void* params;
  int params_size;
  int dev_type;
  int dev_id;
  uint32_t num_inputs;
  const char** keys;
  const uint32_t* starts;
  const uint32_t* extents;
};

struct HeldList {
  static constexpr const char* kHandleName = "NDListHandle";

  struct Entry {
    std::string name;
    std::vector<uint32_t> shape;
    std::vector<float> values;
  };
  std::vector<Entry> entries;
};

HeldList ListOf(const std::vector<NamedArray>& arrays) {
  HeldList list;
  for (const auto& [name, array] : arrays) {
    std::vector<float> values(array.size());
    if (!values.empty()) {
      ConvertElements(array.dtype(), array.bytes(), DType::kFloat32,
                      reinterpret_cast<std::byte*>(values.data()), array.size());
    }
    list.entries.push_back({name, ExtentsOf<uint32_t>(array.shape()), std::move(values)});
  }
  return list;
}

}  // namespace

extern "C" {

int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                 int dev_id, uint32_t num_input_nodes, const char** input_keys,
                 const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                 PredictorHandle* out) {
  return Guard([&] {
    const ModelArguments model{symbol_json_str, param_bytes,     param_size, dev_type,
                               dev_id,          num_input_nodes, input_keys, input_shape_indptr,
                               input_shape_data};
    ReturnHandle(model.Load().Bind(), out);
  });
}

int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size,
                   int dev_type, int dev_id, uint32_t num_input_nodes, const char** input_keys,
                   const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                   uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names,
                   const int* provided_arg_dtypes, PredictorHandle* out) {
  return Guard([&] {
    const ModelArguments model{symbol_json_str, param_bytes,     param_size, dev_type,
                               dev_id,          num_input_nodes, input_keys, input_shape_indptr,
                               input_shape_data};
    const TypeMap types = ReadTypes(
        ReadTexts(provided_arg_dtype_names, num_provided_arg_dtypes, "provided_arg_dtype_names"),
        ReadList(provided_arg_dtypes, num_provided_arg_dtypes, "provided_arg_dtypes"));
    ReturnHandle(model.Load({}, types).Bind(), out);
  });
}

int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes, int param_size,
                           int dev_type, int dev_id, uint32_t num_input_nodes,
                           const char** input_keys, const uint32_t* input_shape_indptr,
                           const uint32_t* input_shape_data, uint32_t num_output_nodes,
                           const char** output_keys, PredictorHandle* out) {
  return Guard([&] {
    const ModelArguments model{symbol_json_str, param_bytes,     param_size, dev_type,
                               dev_id,          num_input_nodes, input_keys, input_shape_indptr,
                               input_shape_data};
    ReturnHandle(model.Load(ReadTexts(output_keys, num_output_nodes, "output_keys")).Bind(), out);
  });
}

int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes, int param_size,
                            int dev_type, int dev_id, uint32_t num_input_nodes,
                            const char** input_keys, const uint32_t* input_shape_indptr,
                            const uint32_t* input_shape_data, int num_threads,
                            PredictorHandle* out) {
  return Guard([&] {
    const ModelArguments model{symbol_json_str, param_bytes,     param_size, dev_type,
                               dev_id,          num_input_nodes, input_keys, input_shape_indptr,
                               input_shape_data};
    const std::span<PredictorHandle> handles = ReadList(out, num_threads, "out");
    const LoadedModel loaded = model.Load();
    std::vector<HeldPredictor> predictors;
    while (predictors.size() < handles.size()) predictors.push_back(loaded.Bind());
    for (int i = 0; i < num_threads; ++i) handles[i] = NewHandle(std::move(predictors[i]));
  });
}

int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                  const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                  PredictorHandle handle, PredictorHandle* out) {
  return Guard([&] {
    const ShapeMap shapes =
        ReadNamedShapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data);
    ReturnHandle(Unwrap<HeldPredictor>(handle).Reshape(shapes), out);
  });
}

int MXPredFree(PredictorHandle handle) {
  return Guard([&] { FreeHandle<HeldPredictor>(handle); });
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return Guard([&] {
    const auto& predictor = Unwrap<HeldPredictor>(handle);
    const NDArray& input = predictor.Input(ReadText(key, "key"));
    input.CopyFromBytes(ReadElements(reinterpret_cast<const std::byte*>(data), size, input));
    predictor.missing->erase(key);
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return Guard([&] {
    const NDArray& output = Unwrap<HeldPredictor>(handle).Output(index);
    output.CopyToBytes(ReadElements(reinterpret_cast<std::byte*>(data), size, output));
  });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                         uint32_t* shape_ndim) {
  return Guard([&] {
    auto& predictor = Unwrap<HeldPredictor>(handle);
    const std::vector<uint32_t> extents = ExtentsOf<uint32_t>(predictor.Output(index).shape());
    Deref(shape_data, "shape_data") =
        predictor.output_shapes.try_emplace(index, extents).first->second.data();
    Deref(shape_ndim, "shape_ndim") = extents.size();
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype) {
  return Guard([&] {
    const DType dtype = Unwrap<HeldPredictor>(handle).Output(out_index).dtype();
    ReadList(out_dtype, out_index + 1, "out_dtype").back() = static_cast<int>(dtype);
  });
}

int MXPredForward(PredictorHandle handle) {
  return Guard([&] {
    auto& predictor = Unwrap<HeldPredictor>(handle);
    predictor.RequireValues();
    predictor.executor.SetRandomPosition(TakeRandomPosition());
    predictor.executor.Forward(/*is_train=*/false);
  });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* step_left) {
  return Guard([&] {
    auto& predictor = Unwrap<HeldPredictor>(handle);
    int& left = Deref(step_left, "step_left");
    predictor.RequireValues();
    if (step == 0) predictor.executor.SetRandomPosition(TakeRandomPosition());
    left = predictor.executor.PartialForward(/*is_train=*/false, step);
  });
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                             void* callback_handle, bool monitor_all) {
  return Guard([&] {
    Unwrap<HeldPredictor>(handle).executor.SetMonitorCallback(
        ReadMonitor(callback, callback_handle), monitor_all);
  });
}

int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                   uint32_t* out_length) {
  return Guard([&] {
    HeldList list = ListOf(ReadParams(nd_file_bytes, nd_file_size));
    Deref(out_length, "out_length") = list.entries.size();
    ReturnHandle(std::move(list), out);
  });
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key, const float** out_data,
                const uint32_t** out_shape, uint32_t* out_ndim) {
  return Guard([&] {
    const std::vector<HeldList::Entry>& entries = Unwrap<HeldList>(handle).entries;
    Require(index < entries.size(), "index is ", index, ", but the list has ", entries.size(),
            " arrays");
    Deref(out_key, "out_key") = entries[index].name.c_str();
    Deref(out_data, "out_data") = entries[index].values.data();
    Deref(out_shape, "out_shape") = entries[index].shape.data();
    Deref(out_ndim, "out_ndim") = entries[index].shape.size();
  });
}

int MXNDListFree(NDListHandle handle) {
  return Guard([&] { FreeHandle<HeldList>(handle); });
}

}  // extern "C"

}  // namespace shoal::capi
