#pragma once

// What MXNet's programs use of NNVM's C API, with the conventions of mxnet/c_api.h.

#include <mxnet/c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned int nn_uint;
typedef void* OpHandle;  // The same as an AtomicSymbolCreator.

// Every name of every operator.
int NNListAllOpNames(nn_uint* out_size, const char*** out_array);
int NNGetOpHandle(const char* op_name, OpHandle* op_out);
// `option` is 0 for all variables, 1 for the arguments and 2 for the auxiliary states.
int NNSymbolListInputNames(SymbolHandle symbol, int option, nn_uint* out_size,
                           const char*** out_str_array);

#ifdef __cplusplus
}
#endif
