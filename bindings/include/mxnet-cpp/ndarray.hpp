#pragma once

#include "mxnet-cpp/ndarray.h"

namespace mxnet {
namespace cpp {
namespace detail {

inline std::vector<NDArray> AdoptArrays(const NDArrayHandle* handles, size_t count) {
  return std::vector<NDArray>(handles, handles + count);
}

// Runs an operator into `outputs`, or into new arrays if there are none, and returns them.
inline std::vector<NDArray> Invoke(OpHandle op, const std::vector<NDArray>& inputs,
                                   const Settings& settings, std::vector<NDArray> outputs = {}) {
  std::vector<NDArrayHandle> input_handles = HandlesOf(inputs);
  std::vector<NDArrayHandle> output_handles = HandlesOf(outputs);
  SettingLists lists(settings);
  int count = static_cast<int>(outputs.size());
  NDArrayHandle* results = outputs.empty() ? nullptr : output_handles.data();
  Check(MXImperativeInvoke(op, inputs.size(), input_handles.data(), &count, &results,
                           settings.size(), lists.keys.data(), lists.values.data()));
  if (outputs.empty()) return AdoptArrays(results, count);
  return outputs;
}

// The same by name, for the first output.
inline NDArray Call(const char* op, const std::vector<NDArray>& inputs,
                    const Settings& settings = {}, std::vector<NDArray> outputs = {}) {
  return Invoke(FindOperator(op), inputs, settings, std::move(outputs)).at(0);
}

// The elements of an array of any type, on any device.
inline std::vector<mx_float> ValuesOf(const NDArray& array) {
  std::vector<mx_float> values;
  (array.GetDType() == 0 ? array : Call("Cast", {array}, {{"dtype", "float32"}}))
      .SyncCopyToCPU(&values);
  return values;
}

// What the C API has loaded.
struct LoadedArrays {
  void AddTo(std::vector<NDArray>* list, std::map<std::string, NDArray>* map) const {
    const std::vector<NDArray> arrays = AdoptArrays(handles, count);
    if (list != nullptr) list->insert(list->end(), arrays.begin(), arrays.end());
    for (mx_uint i = 0; map != nullptr && i < name_count; ++i) (*map)[names[i]] = arrays.at(i);
  }

  mx_uint count = 0;
  NDArrayHandle* handles = nullptr;
  mx_uint name_count = 0;
  const char** names = nullptr;
};

}  // namespace detail

inline NDArray::NDArray() {
  handle_.reset(detail::Ask<NDArrayHandle>(MXNDArrayCreateNone), MXNDArrayFree);
}

inline NDArray::NDArray(const Shape& shape, const Context& context, bool delay_alloc, int dtype) {
  handle_.reset(detail::Ask<NDArrayHandle>(MXNDArrayCreateEx, shape.data(), shape.ndim(),
                                           context.GetDeviceType(), context.GetDeviceId(),
                                           delay_alloc, dtype),
                MXNDArrayFree);
}

inline NDArray::NDArray(const mx_float* data, const Shape& shape, const Context& context)
    : NDArray(shape, context, false) {
  SyncCopyFromCPU(data, shape.Size());
}

inline NDArray::NDArray(const std::vector<mx_float>& data, const Shape& shape,
                        const Context& context)
    : NDArray(shape, context, false) {
  detail::Require(data.size() >= shape.Size(), "an array of shape ", shape, " needs ", shape.Size(),
                  " values, but got ", data.size());
  SyncCopyFromCPU(data.data(), shape.Size());
}

inline NDArray NDArray::With(const char* op, mx_float scalar, std::vector<NDArray> outputs) const {
  return detail::Call(op, {*this}, {{"scalar", detail::ToText(scalar)}}, std::move(outputs));
}

inline NDArray NDArray::With(const char* op, const NDArray& other,
                             std::vector<NDArray> outputs) const {
  return detail::Call(op, {*this, other}, {}, std::move(outputs));
}

inline NDArray& NDArray::operator=(mx_float scalar) {
  detail::Call("_set_value", {}, {{"src", detail::ToText(scalar)}}, {*this});
  return *this;
}

inline NDArray NDArray::ArgmaxChannel() const { return detail::Call("argmax_channel", {*this}); }

inline void NDArray::SampleGaussian(mx_float mu, mx_float sigma, NDArray* out) {
  detail::Call("_random_normal", {},
               {{"loc", detail::ToText(mu)}, {"scale", detail::ToText(sigma)}}, {*out});
}

inline void NDArray::SampleUniform(mx_float begin, mx_float end, NDArray* out) {
  detail::Call("_random_uniform", {},
               {{"low", detail::ToText(begin)}, {"high", detail::ToText(end)}}, {*out});
}

inline void NDArray::SyncCopyFromCPU(const mx_float* data, size_t size) {
  detail::Check(MXNDArraySyncCopyFromCPU(GetHandle(), data, size));
}

namespace detail {

// The C API counts elements, so a wider type would overrun a vector of floats.
inline void RequireFitsInFloats(const NDArray& array) {
  const int dtype = array.GetDType();
  Require(dtype != 1 && dtype != 6 && dtype != 11,
          "a vector of floats cannot hold the 64-bit elements of this array; Cast it first");
}

}  // namespace detail

inline void NDArray::SyncCopyFromCPU(const std::vector<mx_float>& data) {
  detail::RequireFitsInFloats(*this);
  SyncCopyFromCPU(data.data(), data.size());
}

inline void NDArray::SyncCopyToCPU(mx_float* data, size_t size) const {
  detail::Check(MXNDArraySyncCopyToCPU(GetHandle(), data, size > 0 ? size : Size()));
}

inline void NDArray::SyncCopyToCPU(std::vector<mx_float>* data, size_t size) const {
  detail::RequireFitsInFloats(*this);
  data->resize(size > 0 ? size : Size());
  SyncCopyToCPU(data->data(), data->size());
}

inline NDArray NDArray::CopyTo(NDArray* other) const {
  return detail::Call("_copyto", {*this}, {}, {*other});
}

inline NDArray NDArray::Copy(const Context& context) const {
  NDArray copy(GetShape(), context, true, GetDType());
  return CopyTo(&copy);
}

inline NDArray NDArray::Slice(mx_uint begin, mx_uint end) const {
  return NDArray(detail::Ask<NDArrayHandle>(MXNDArraySlice, GetHandle(), begin, end));
}

inline NDArray NDArray::Reshape(const Shape& new_shape) const {
  std::vector<int> extents(new_shape.data(), new_shape.data() + new_shape.ndim());
  return NDArray(
      detail::Ask<NDArrayHandle>(MXNDArrayReshape, GetHandle(), extents.size(), extents.data()));
}

inline size_t NDArray::Offset(size_t h, size_t w) const {
  const Shape shape(GetShape());
  detail::Require(shape.ndim() == 2, "two indices do not fit an array of shape ", shape);
  return h * shape[1] + w;
}

inline size_t NDArray::Offset(size_t c, size_t h, size_t w) const {
  const Shape shape(GetShape());
  detail::Require(shape.ndim() == 3, "three indices do not fit an array of shape ", shape);
  return (h * shape[2] + w) * shape[0] + c;
}

inline mx_float NDArray::At(size_t index) const {
  const Shape shape(GetShape());
  detail::Require(shape.ndim() == 1, "one index does not fit an array of shape ", shape);
  return Element(index);
}

inline mx_float NDArray::Element(size_t offset) const {
  const Shape shape(GetShape());
  detail::Require(offset < shape.Size(), "an array of shape ", shape, " has no element ", offset);
  if (GetContext().GetDeviceType() != kGPU && GetDType() == 0) return GetData()[offset];
  const mx_uint first = static_cast<mx_uint>(offset);
  return detail::ValuesOf(Reshape(Shape(-1)).Slice(first, first + 1))[0];
}

inline const mx_float* NDArray::GetData() const {
  if (GetDType() != 0) return nullptr;
  WaitToRead();
  void* data = nullptr;
  detail::Check(MXNDArrayGetData(GetHandle(), &data));
  return static_cast<const mx_float*>(data);
}

inline void NDArray::Load(const std::string& file_name, std::vector<NDArray>* array_list,
                          std::map<std::string, NDArray>* array_map) {
  detail::LoadedArrays loaded;
  detail::Check(MXNDArrayLoad(file_name.c_str(), &loaded.count, &loaded.handles, &loaded.name_count,
                              &loaded.names));
  loaded.AddTo(array_list, array_map);
}

inline void NDArray::LoadFromBuffer(const void* buffer, size_t size,
                                    std::vector<NDArray>* array_list,
                                    std::map<std::string, NDArray>* array_map) {
  detail::LoadedArrays loaded;
  detail::Check(MXNDArrayLoadFromBuffer(buffer, size, &loaded.count, &loaded.handles,
                                        &loaded.name_count, &loaded.names));
  loaded.AddTo(array_list, array_map);
}

inline std::map<std::string, NDArray> NDArray::LoadToMap(const std::string& file_name) {
  std::map<std::string, NDArray> arrays;
  Load(file_name, nullptr, &arrays);
  return arrays;
}

inline std::vector<NDArray> NDArray::LoadToList(const std::string& file_name) {
  std::vector<NDArray> arrays;
  Load(file_name, &arrays);
  return arrays;
}

inline std::map<std::string, NDArray> NDArray::LoadFromBufferToMap(const void* buffer,
                                                                   size_t size) {
  std::map<std::string, NDArray> arrays;
  LoadFromBuffer(buffer, size, nullptr, &arrays);
  return arrays;
}

inline std::vector<NDArray> NDArray::LoadFromBufferToList(const void* buffer, size_t size) {
  std::vector<NDArray> arrays;
  LoadFromBuffer(buffer, size, &arrays);
  return arrays;
}

inline void NDArray::Save(const std::string& file_name,
                          const std::map<std::string, NDArray>& array_map) {
  std::vector<const char*> names;
  std::vector<NDArrayHandle> handles;
  for (const auto& named : array_map) {
    names.push_back(named.first.c_str());
    handles.push_back(named.second.GetHandle());
  }
  detail::Check(MXNDArraySave(file_name.c_str(), handles.size(), handles.data(), names.data()));
}

inline void NDArray::Save(const std::string& file_name, const std::vector<NDArray>& array_list) {
  std::vector<NDArrayHandle> handles = detail::HandlesOf(array_list);
  detail::Check(MXNDArraySave(file_name.c_str(), handles.size(), handles.data(), nullptr));
}

inline std::vector<mx_uint> NDArray::GetShape() const {
  int ndim = 0;
  const int* extents = nullptr;
  detail::Check(MXNDArrayGetShapeEx(GetHandle(), &ndim, &extents));
  return ndim > 0 ? std::vector<mx_uint>(extents, extents + ndim) : std::vector<mx_uint>();
}

inline int NDArray::GetDType() const { return detail::Ask<int>(MXNDArrayGetDType, GetHandle()); }

inline Context NDArray::GetContext() const {
  int type = 0;
  int id = 0;
  detail::Check(MXNDArrayGetContext(GetHandle(), &type, &id));
  return Context(static_cast<DeviceType>(type), id);
}

// Every element, whatever the shape: "[1, 2, ]".
inline std::ostream& operator<<(std::ostream& out, const NDArray& array) {
  out << '[';
  if (!array.GetShape().empty()) {
    for (const mx_float value : detail::ValuesOf(array)) out << value << ", ";
  }
  return out << ']';
}

}  // namespace cpp
}  // namespace mxnet
