#pragma once

// MXNet's predict API, with the signatures of MXNet 1.9.1 and the conventions of c_api.h.

#include <mxnet/c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void* PredictorHandle;
typedef void* NDListHandle;

// `param_bytes` holds a .params file. The shape of input i is input_shape_data from
// input_shape_indptr[i] up to input_shape_indptr[i + 1]. Labels need no shape and no value.
int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                 int dev_id, uint32_t num_input_nodes, const char** input_keys,
                 const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                 PredictorHandle* out);
// With the types of inputs that are not float32.
int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size,
                   int dev_type, int dev_id, uint32_t num_input_nodes, const char** input_keys,
                   const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                   uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names,
                   const int* provided_arg_dtypes, PredictorHandle* out);
// With the outputs of these layers instead of the symbol's.
int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes, int param_size,
                           int dev_type, int dev_id, uint32_t num_input_nodes,
                           const char** input_keys, const uint32_t* input_shape_indptr,
                           const uint32_t* input_shape_data, uint32_t num_output_nodes,
                           const char** output_keys, PredictorHandle* out);
// Fills out[0] to out[num_threads - 1] with predictors that share their weights, one for each
// thread.
int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes, int param_size,
                            int dev_type, int dev_id, uint32_t num_input_nodes,
                            const char** input_keys, const uint32_t* input_shape_indptr,
                            const uint32_t* input_shape_data, int num_threads,
                            PredictorHandle* out);
// A predictor for other shapes. It shares memory with `handle`, so use the two from one thread.
int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                  const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                  PredictorHandle handle, PredictorHandle* out);
int MXPredFree(PredictorHandle handle);

// `data` holds `size` elements of the input's or output's own type.
int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size);
int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);
// The shape lasts as long as the predictor.
int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                         uint32_t* shape_ndim);
// As MXNet does, it writes to out_dtype[out_index].
int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype);

int MXPredForward(PredictorHandle handle);
// Forward, one node at a time: call it with steps 0, 1, 2 and so on, until none is left.
int MXPredPartialForward(PredictorHandle handle, int step, int* step_left);

// As for MXExecutorSetMonitorCallbackEX.
typedef void (*PredMonitorCallback)(const char*, NDArrayHandle, void*);
int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                             void* callback_handle, bool monitor_all);

// The arrays of a .params file, such as a mean image, as float32. What MXNDListGet gives lasts as
// long as the list.
int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                   uint32_t* out_length);
int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key, const float** out_data,
                const uint32_t** out_shape, uint32_t* out_ndim);
int MXNDListFree(NDListHandle handle);

#ifdef __cplusplus
}
#endif
