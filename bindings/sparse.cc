#include <mxnet/c_api.h>

#include <shoal/engine/sparse.h>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/returned.h"
#include "engine/copies.h"
#include "engine/dtype_code.h"
#include "engine/indices.h"

namespace shoal::capi {

extern "C" {

int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type,
                            int dev_id, int /*delay_alloc*/, int dtype, uint32_t /*num_aux*/,
                            int* /*aux_type*/, uint32_t* /*aux_ndims*/,
                            const uint32_t* /*aux_shape*/, NDArrayHandle* out) {
  return Guard([&] {
    Require(storage_type == 1 || storage_type == 2, "storage_type is ", storage_type,
            "; expected 1 for row_sparse or 2 for csr");
    const std::array<uint32_t, 2> starts = {0, ndim};
    ReturnHandle(
        SparseZeros(static_cast<StorageType>(storage_type), ReadShapes(1, starts.data(), shape)[0],
                    ReadContext(dev_type, dev_id), DTypeFromCode(dtype)),
        out);
  });
}

int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type) {
  return Guard([&] {
    const NDArray& array = Unwrap<NDArray>(handle);
    Deref(out_storage_type, "out_storage_type") =
        array.is_null() ? -1 : static_cast<int>(array.storage_type());
  });
}

int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out) {
  return Guard([&] {
    const NDArray& array = Unwrap<NDArray>(handle);
    ReturnHandle(array.storage_type() == StorageType::kDense ? array : PartsOf(array)->values, out);
  });
}

int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out) {
  return Guard([&] {
    const NDArray& array = Unwrap<NDArray>(handle);
    const std::shared_ptr<const SparseParts> parts = PartsOf(array);
    const uint32_t last = array.storage_type() == StorageType::kCsr ? 1 : 0;
    Require(i <= last, "i is ", i, ", but a ", array.storage_type(), " array has ", last + 1,
            " arrays of indices");
    const NDArray indices = HostVector(i == last ? parts->indices : parts->offsets, array.engine());
    ReturnHandle(OnContext(indices, array.ctx()), out);
  });
}

}  // extern "C"

}  // namespace shoal::capi
