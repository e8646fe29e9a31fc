#pragma once

#include <mxnet/c_api.h>

#include <shoal/graph/executor.h>

namespace shoal::capi {

// What an ExecutorHandle holds. The symbol gives the order of its arrays.
struct HeldExecutor {
  static constexpr const char* kHandleName = "ExecutorHandle";

  Symbol symbol;
  Context ctx;
  Executor executor;
};

// `shared_exec` may be null.
BindOptions ReadBindOptions(int dev_type, int dev_id, uint32_t num_groups, const char** groups,
                            const int* dev_types, const int* dev_ids, ExecutorHandle shared_exec);

// Where SimpleBind and Reshape return an executor and its arrays.
struct BindResults {
  // Throws if any is null.
  void Check() const;
  // Returns new handles for `more` too, in the same list.
  NDArrayHandle* Return(HeldExecutor held, const ArrayMap& more = {}) const;

  uint32_t* num_in_args;
  NDArrayHandle** in_args;
  NDArrayHandle** arg_grads;
  uint32_t* num_aux_states;
  NDArrayHandle** aux_states;
  ExecutorHandle* out;
};

// Null for a null callback.
MonitorCallback ReadMonitor(ExecutorMonitorCallback callback, void* callback_handle);

}  // namespace shoal::capi
