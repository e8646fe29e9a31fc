#pragma once

// MXNet's C API, with the signatures of MXNet 1.9.1. Link with -lshoal.
//
// A function returns 0, or -1 with the cause in MXGetLastError. The caller frees every handle that
// it is given, callbacks' arguments included, apart from creators. Returned text, shapes and lists
// belong to the library, and last until this thread's next call that returns the same kind.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define SHOAL_OR_NULL = NULL
#else
#define SHOAL_OR_NULL
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef int64_t dim_t;

typedef void* NDArrayHandle;
typedef void* AtomicSymbolCreator;
typedef void* SymbolHandle;
typedef void* ExecutorHandle;
typedef void* DataIterCreator;
typedef void* DataIterHandle;
typedef void* KVStoreHandle;

// The process

// Why this thread's last failed call failed.
const char* MXGetLastError(void);
// 10901: the version of MXNet whose API this is.
int MXGetVersion(int* out);
int MXGetGPUCount(int* out);
int MXRandomSeed(int seed);
// Waits for queued work, and leaves the job of any distributed kvstore, as a normal exit does.
int MXNotifyShutdown(void);

// Arrays. A dev_type is 1 (CPU), 2 (GPU) or 3 (pinned), and a dtype is a code of .params files,
// such as 0 for float32.

// An array without shape or memory, until it is the output of MXImperativeInvoke.
int MXNDArrayCreateNone(NDArrayHandle* out);
int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                    NDArrayHandle* out);
int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                      int delay_alloc, int dtype, NDArrayHandle* out);
int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type,
                            int dev_id, int delay_alloc, int dtype, uint32_t num_aux, int* aux_type,
                            uint32_t* aux_ndims, const uint32_t* aux_shape, NDArrayHandle* out);
int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type);
int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out);
int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out);
int MXNDArrayFree(NDArrayHandle handle);

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim, const uint32_t** out_pdata);
int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata);
int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype);
int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id);
// The array's own memory, once the writes queued so far have ended.
int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata);

// Views, which share the array's memory. In `dims`, 0 keeps an extent and -1 takes what is left.
int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out);
int MXNDArraySlice(NDArrayHandle handle, uint32_t slice_begin, uint32_t slice_end,
                   NDArrayHandle* out);
int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out);

// These block, and report the failure of any work that they wait for. `size` counts elements.
int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size);
int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size);
int MXNDArrayWaitToRead(NDArrayHandle handle);
int MXNDArrayWaitToWrite(NDArrayHandle handle);
int MXNDArrayWaitAll(void);

// .params files. `keys` may be null; a file without names gives an out_name_size of 0.
int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys);
int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                  uint32_t* out_name_size, const char*** out_names);
int MXNDArrayLoadFromBuffer(const void* ndarray_buffer, size_t size, uint32_t* out_size,
                            NDArrayHandle** out_arr, uint32_t* out_name_size,
                            const char*** out_names);

// Operators

// One for each operator. NNListAllOpNames and NNGetOpHandle know its other names too.
int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array);
// Lists every input that the operator can take, and then its settings. key_var_num_args is the
// setting that counts its inputs, or empty. The text lasts for ever.
int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                const char** description, uint32_t* num_args,
                                const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type SHOAL_OR_NULL);
// Queues one call. It writes to *outputs, or returns new arrays there if *outputs is null.
int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, int num_params,
                       const char** param_keys, const char** param_vals);

// Autograd. The two modes are this thread's.

int MXAutogradSetIsRecording(int is_recording, int* prev);
int MXAutogradSetIsTraining(int is_training, int* prev);
int MXAutogradIsRecording(bool* curr);
int MXAutogradIsTraining(bool* curr);
// A request is 0 (no gradient), 1 (write) or 3 (add).
int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                            NDArrayHandle* grad_handles);
// A missing head gradient is all ones.
int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                       NDArrayHandle* ograd_handles, int retain_graph);
// With variables, it returns their gradients and leaves the marked arrays alone. create_graph must
// be 0, and each call is differentiated in the mode in which it ran, whatever is_train says.
int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                         NDArrayHandle* ograd_handles, uint32_t num_variables,
                         NDArrayHandle* var_handles, int retain_graph, int create_graph,
                         int is_train, NDArrayHandle** grad_handles, int** grad_stypes);
int MXAutogradGetSymbol(NDArrayHandle handle, SymbolHandle* out);
// Gives null for an array that is not marked.
int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out);
int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out);

// Deferred compute, with the signatures of MXNet 2.0. The mode is this thread's.

int MXNDArrayIsDeferredCompute(int* curr);
int MXNDArraySetIsDeferredCompute(int deferred_compute_enabled, int* prev);
int MXNDArraySetDeferredComputeVariable(NDArrayHandle* arrays, SymbolHandle* variables, int num);
int MXNDArrayGetDeferredComputeSymbol(NDArrayHandle* output_handles, int num_outputs,
                                      SymbolHandle* out);
int MXNDArrayClearDeferredCompute(NDArrayHandle* arrays, int num);

// Symbols

int MXSymbolCreateVariable(const char* name, SymbolHandle* out);
// An operator with its settings, which waits for MXSymbolCompose.
int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                               const char** vals, SymbolHandle* out);
// Gives an operator its inputs, in order or by `keys`; those left out become variables. Of any
// other symbol it replaces variables. If `name` is null, an operator gets a name of its own.
int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args);
int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out);
int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out);
// A copy: binding fuses operators by itself.
int MXGenBackendSubgraph(SymbolHandle sym_handle, const char* backend,
                         SymbolHandle* ret_sym_handle);
int MXSymbolFree(SymbolHandle symbol);

int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out);
int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out);
int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname);
int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json);

// These are of the one node that gives all the symbol's outputs.
int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success);
int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success);
int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value);
// Gives out_size pairs: a key, and then its value.
int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out);

int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);
int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size,
                                const char*** out_str_array);
int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array);
int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count);
int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out);
int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out);

// Shape i is arg_shape_data from arg_ind_ptr[i] up to arg_ind_ptr[i + 1], and is that of keys[i]
// or, without keys, of argument i. If they do not decide all others, *complete is 0.
int MXSymbolInferShapeEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                         const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                         uint32_t* in_shape_size, const int** in_shape_ndim,
                         const int*** in_shape_data, uint32_t* out_shape_size,
                         const int** out_shape_ndim, const int*** out_shape_data,
                         uint32_t* aux_shape_size, const int** aux_shape_ndim,
                         const int*** aux_shape_data, int* complete);
// A type of -1 is unknown. What nothing decides is float32.
int MXSymbolInferType(SymbolHandle sym, uint32_t num_args, const char** keys,
                      const int* arg_type_data, uint32_t* in_type_size, const int** in_type_data,
                      uint32_t* out_type_size, const int** out_type_data, uint32_t* aux_type_size,
                      const int** aux_type_data, int* complete);

// Executors. Lists of arrays are in the order of the symbol's arguments and auxiliary states. A
// gradient that is not wanted is null.

int MXExecutorBind(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t len,
                   NDArrayHandle* in_args, NDArrayHandle* arg_grad_store, uint32_t* grad_req_type,
                   uint32_t aux_states_len, NDArrayHandle* aux_states, ExecutorHandle* out);
// The map places each ctx_group. shared_exec, unless null, shares its memory for intermediate
// values.
int MXExecutorBindEX(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_map_keys,
                     const char** map_keys, const int* map_dev_types, const int* map_dev_ids,
                     uint32_t len, NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                     uint32_t* grad_req_type, uint32_t aux_states_len, NDArrayHandle* aux_states,
                     ExecutorHandle shared_exec, ExecutorHandle* out);
// Allocates zeroed arrays. The requests, "null", "write" or "add", go by name, or by place without
// names; with a length of 0, the first is for all. The auxiliary states and the shared arguments
// are shared_exec's. Unless *shared_buffer_len is -1, other arguments are views of the shared
// buffers.
int MXExecutorSimpleBindEx(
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
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);
// An executor for other shapes, on the devices of shared_exec, with views of its arrays.
int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                        uint32_t num_map_keys, const char** map_keys, const int* map_dev_types,
                        const int* map_dev_ids, uint32_t num_provided_arg_shapes,
                        const char** provided_arg_shape_names, const int* provided_arg_shape_data,
                        const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args,
                        NDArrayHandle** in_args, NDArrayHandle** arg_grads,
                        uint32_t* num_aux_states, NDArrayHandle** aux_states,
                        ExecutorHandle shared_exec, ExecutorHandle* out);
int MXExecutorFree(ExecutorHandle handle);

int MXExecutorForward(ExecutorHandle handle, int is_train);
// Once after each Forward, and in its mode, whatever is_train says. A loss needs no head gradient.
int MXExecutorBackward(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads);
int MXExecutorBackwardEx(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads,
                         int is_train);
int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out);
int MXExecutorPrint(ExecutorHandle handle, const char** out_str);

// Gets a name, a copy of that value and callback_handle, within Forward and Backward.
typedef void (*ExecutorMonitorCallback)(const char*, NDArrayHandle, void*);
// monitor_all adds the operators' inputs to their outputs. A null callback ends monitoring.
int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                   void* callback_handle, bool monitor_all);

// Data iterators

int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array);
int MXDataIterGetIterInfo(DataIterCreator creator, const char** name, const char** description,
                          uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                          const char*** arg_descriptions);
int MXDataIterCreateIter(DataIterCreator handle, uint32_t num_param, const char** keys,
                         const char** vals, DataIterHandle* out);
int MXDataIterFree(DataIterHandle handle);
int MXDataIterBeforeFirst(DataIterHandle handle);
// Moves to the next batch. *out is 0 after the last.
int MXDataIterNext(DataIterHandle handle, int* out);
int MXDataIterGetData(DataIterHandle handle, NDArrayHandle* out);
int MXDataIterGetLabel(DataIterHandle handle, NDArrayHandle* out);
int MXDataIterGetIndex(DataIterHandle handle, uint64_t** out_index, uint64_t* out_size);
// How many rows at the batch's end are filler.
int MXDataIterGetPadNum(DataIterHandle handle, int* pad);

// Kvstores. Keys are integers, or in the Ex forms strings. A key that is listed several times has
// several arrays: a push sums them, and a pull fills them all.

// By DMLC_ROLE. Without it, the process is a worker.
int MXKVStoreIsWorkerNode(int* ret);
int MXKVStoreIsServerNode(int* ret);
int MXKVStoreIsSchedulerNode(int* ret);

// In a worker, blocks until it has joined the job.
int MXKVStoreCreate(const char* type, KVStoreHandle* out);
// Waits for queued work, and leaves the job.
int MXKVStoreFree(KVStoreHandle handle);
int MXKVStoreGetType(KVStoreHandle handle, const char** type);
int MXKVStoreGetRank(KVStoreHandle handle, int* ret);
int MXKVStoreGetGroupSize(KVStoreHandle handle, int* ret);
int MXKVStoreBarrier(KVStoreHandle handle);
// Before the first key. The settings are "type", which is "2bit" or "none", and "threshold".
int MXKVStoreSetGradientCompression(KVStoreHandle handle, uint32_t num_params, const char** keys,
                                    const char** vals);

int MXKVStoreInit(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals);
int MXKVStoreInitEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals);
int MXKVStorePush(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                  int priority);
int MXKVStorePushEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int priority);
int MXKVStorePull(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                  int priority);
int MXKVStorePullEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int priority);
int MXKVStorePushPull(KVStoreHandle handle, mx_uint vnum, const int* vkeys, mx_uint onum,
                      const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);
int MXKVStorePushPullEx(KVStoreHandle handle, mx_uint vnum, const char** vkeys, mx_uint onum,
                        const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);
// Init, and then a pull.
int MXKVStoreBroadcast(KVStoreHandle handle, mx_uint vnum, const int* vkeys, mx_uint onum,
                       const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs, int priority);
int MXKVStoreBroadcastEx(KVStoreHandle handle, mx_uint vnum, const char** vkeys, mx_uint onum,
                         const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                         int priority);
// Each of `vals` has its key's whole shape, and gets the rows that are asked for and zeros
// elsewhere.
int MXKVStorePullRowSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                           const NDArrayHandle* row_ids, int priority);
int MXKVStorePullRowSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                             NDArrayHandle* vals, const NDArrayHandle* row_ids, int priority);

// Updates `local`, a key's value, from `recv`, the sum of its pushes. It runs within each push.
typedef void(MXKVStoreUpdater)(int key, NDArrayHandle recv, NDArrayHandle local, void* handle);
typedef void(MXKVStoreStrUpdater)(const char* key, NDArrayHandle recv, NDArrayHandle local,
                                  void* handle);
// String keys reach `updater` as numbers, in the order of their Init, unless there is a
// str_updater.
int MXKVStoreSetUpdater(KVStoreHandle handle, MXKVStoreUpdater updater, void* updater_handle);
int MXKVStoreSetUpdaterEx(KVStoreHandle handle, MXKVStoreUpdater updater,
                          MXKVStoreStrUpdater str_updater, void* updater_handle);

// Command 0 sets the optimizer, from mxnet-cpp's key=value lines. Every worker sends it, or rank 0
// alone before its next Init, barrier or push.
int MXKVStoreSendCommmandToServers(KVStoreHandle handle, int cmd_id, const char* cmd_body);

typedef void(MXKVStoreServerController)(int head, const char* body, void* controller_handle);
// In a server or the scheduler, blocks until the job ends. Servers carry out commands themselves,
// and never call `controller`.
int MXKVStoreRunServer(KVStoreHandle handle, MXKVStoreServerController controller,
                       void* controller_handle);

#undef SHOAL_OR_NULL
#ifdef __cplusplus
}
#endif
