#include <mxnet/c_api.h>

#include <algorithm>

#include <shoal/data/params.h>

#include "bindings/arguments.h"
#include "bindings/guard.h"
#include "bindings/handle.h"
#include "bindings/returned.h"
#include "data/params_file.h"
#include "engine/dtype_code.h"

namespace shoal::capi {
namespace {

void CreateArray(const uint32_t* shape, uint32_t ndim, Context ctx, DType dtype,
                 NDArrayHandle* out) {
  const std::array<uint32_t, 2> starts = {0, ndim};
  Shape extents = ReadShapes(1, starts.data(), shape)[0];
  ReturnHandle(ndim == 0 ? NDArray() : NDArray(std::move(extents), ctx, dtype), out);
}

template <class Extent>
void ReturnShape(NDArrayHandle handle, std::vector<Extent>& kept, Extent* out_dim,
                 const Extent** out_pdata) {
  kept = ExtentsOf<Extent>(Unwrap<NDArray>(handle).shape());
  Deref(out_dim, "out_dim") = kept.size();
  Deref(out_pdata, "out_pdata") = kept.data();
}

// As in MXNet, a shape with fewer elements views the array's front.
NDArray Reshaped(const NDArray& array, std::span<const int> dims) {
  const Shape asked(std::vector<int64_t>(dims.begin(), dims.end()));
  Require(std::ranges::count(dims, -1) <= 1, "the shape ", asked, " has more than one -1");
  Shape shape = asked;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (asked[axis] == -1) shape[axis] = 1;
    if (asked[axis] != 0) continue;
    Require(axis < array.shape().ndim(), "the shape ", asked, " keeps axis ", axis, ", which ",
            array.shape(), " lacks");
    shape[axis] = array.shape()[axis];
  }
  if (const auto open = std::ranges::find(dims, -1); open != dims.end() && shape.size() > 0) {
    shape[open - dims.begin()] = array.size() / shape.size();
  }
  Require(shape.size() <= array.size() && (shape.size() > 0 || array.size() == 0),
          "cannot view the shape ", array.shape(), " as ", asked);
  if (shape.size() == array.size()) return array.Reshape(shape);
  return array.Reshape({array.size()}).Slice(0, shape.size()).Reshape(shape);
}

void ReturnNamed(const std::vector<NamedArray>& entries, uint32_t* out_size,
                 NDArrayHandle** out_arr, uint32_t* out_name_size, const char*** out_names) {
  std::vector<NDArray> arrays;
  std::vector<std::string> names;
  for (const NamedArray& entry : entries) {
    arrays.push_back(entry.array);
    names.push_back(entry.name);
  }
  if (std::ranges::all_of(names, &std::string::empty)) names.clear();
  ReturnTexts(std::move(names), out_name_size, out_names);
  ReturnArrays(arrays, out_size, out_arr);
}

}  // namespace

extern "C" {

int MXNDArrayCreateNone(NDArrayHandle* out) {
  return Guard([&] { ReturnHandle(NDArray(), out); });
}

int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                    int /*delay_alloc*/, NDArrayHandle* out) {
  return Guard(
      [&] { CreateArray(shape, ndim, ReadContext(dev_type, dev_id), DType::kFloat32, out); });
}

int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                      int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return Guard(
      [&] { CreateArray(shape, ndim, ReadContext(dev_type, dev_id), DTypeFromCode(dtype), out); });
}

int MXNDArrayFree(NDArrayHandle handle) {
  return Guard([&] { FreeHandle<NDArray>(handle); });
}

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim, const uint32_t** out_pdata) {
  return Guard(
      [&] { ReturnShape(handle, Returned::ToThisThread().unsigned_shape, out_dim, out_pdata); });
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata) {
  return Guard([&] { ReturnShape(handle, Returned::ToThisThread().shape, out_dim, out_pdata); });
}

int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype) {
  return Guard([&] {
    const NDArray& array = Unwrap<NDArray>(handle);
    Deref(out_dtype, "out_dtype") = array.is_null() ? -1 : static_cast<int>(array.dtype());
  });
}

int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id) {
  return Guard([&] {
    const NDArray& array = Unwrap<NDArray>(handle);
    Deref(out_dev_type, "out_dev_type") = array.is_null() ? 0 : static_cast<int>(array.ctx().type);
    Deref(out_dev_id, "out_dev_id") = array.is_null() ? 0 : array.ctx().id;
  });
}

int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata) {
  return Guard([&] {
    const NDArray& array = Unwrap<NDArray>(handle);
    if (!array.is_null()) array.WaitToRead();
    Deref(out_pdata, "out_pdata") = array.is_null() ? nullptr : array.bytes();
  });
}

int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out) {
  return Guard([&] {
    ReturnHandle(Reshaped(ReadArray(handle, "handle"), ReadList(dims, ndim, "dims")), out);
  });
}

int MXNDArraySlice(NDArrayHandle handle, uint32_t slice_begin, uint32_t slice_end,
                   NDArrayHandle* out) {
  return Guard(
      [&] { ReturnHandle(ReadArray(handle, "handle").Slice(slice_begin, slice_end), out); });
}

int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out) {
  return Guard([&] {
    const NDArray row = ReadArray(handle, "handle").Slice(idx, int64_t{idx} + 1);
    std::vector<int64_t> dims = row.shape().dims();
    if (dims.size() > 1) dims.erase(dims.begin());
    ReturnHandle(row.Reshape(Shape(std::move(dims))), out);
  });
}

int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size) {
  return Guard([&] {
    const NDArray& array = ReadArray(handle, "handle");
    array.CopyFromBytes(ReadElements(static_cast<const std::byte*>(data), size, array));
  });
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return Guard([&] {
    const NDArray& array = ReadArray(handle, "handle");
    array.CopyToBytes(ReadElements(static_cast<std::byte*>(data), size, array));
  });
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return Guard([&] {
    if (const NDArray& array = Unwrap<NDArray>(handle); !array.is_null()) array.WaitToRead();
  });
}

int MXNDArrayWaitToWrite(NDArrayHandle handle) {
  return Guard([&] {
    if (const NDArray& array = Unwrap<NDArray>(handle); !array.is_null()) array.WaitToWrite();
  });
}

int MXNDArrayWaitAll() {
  return Guard([] { Engine::Default().WaitForAll(); });
}

int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys) {
  return Guard([&] {
    const std::vector<std::string> names = ReadTexts(keys, keys != nullptr ? num_args : 0, "keys");
    std::vector<NamedArray> entries;
    for (NDArrayHandle handle : ReadList(args, num_args, "args")) {
      entries.push_back(
          {names.empty() ? "" : names[entries.size()], Unwrap<NDArray>(handle, "an array")});
    }
    SaveParams(ReadText(fname, "fname"), entries);
  });
}

int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                  uint32_t* out_name_size, const char*** out_names) {
  return Guard([&] {
    ReturnNamed(LoadParams(ReadText(fname, "fname")), out_size, out_arr, out_name_size, out_names);
  });
}

int MXNDArrayLoadFromBuffer(const void* ndarray_buffer, size_t size, uint32_t* out_size,
                            NDArrayHandle** out_arr, uint32_t* out_name_size,
                            const char*** out_names) {
  return Guard([&] {
    const auto* bytes = static_cast<const std::byte*>(ndarray_buffer);
    ReturnNamed(ParseParams(ReadList(bytes, size, "ndarray_buffer")), out_size, out_arr,
                out_name_size, out_names);
  });
}

}  // extern "C"

}  // namespace shoal::capi
