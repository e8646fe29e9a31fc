#include "bindings/arguments.h"

#include "bindings/handle.h"
#include "engine/dtype_code.h"

namespace shoal::capi {

std::string ReadText(const char* text, const char* what) { return &Deref(text, what); }

std::vector<std::string> ReadTexts(const char* const* texts, int64_t count, const char* what) {
  std::vector<std::string> read;
  for (const char* text : ReadList(texts, count, what)) {
    Require(text != nullptr, what, "[", read.size(), "] is null");
    read.emplace_back(text);
  }
  return read;
}

Attributes ReadSettings(int64_t count, const char* const* keys, const char* const* values) {
  std::vector<std::string> names = ReadTexts(keys, count, "keys");
  std::vector<std::string> texts = ReadTexts(values, count, "vals");
  Attributes settings;
  for (size_t i = 0; i < names.size(); ++i) settings[std::move(names[i])] = std::move(texts[i]);
  return settings;
}

Context ReadContext(int dev_type, int dev_id) {
  constexpr int kSharedCpu = 5;
  if (dev_type == kSharedCpu) return Context::Cpu();
  Require(dev_type >= 1 && dev_type <= 3, "dev_type is ", dev_type,
          "; expected 1 (CPU), 2 (GPU) or 3 (pinned)");
  Require(dev_id >= 0, "dev_id is ", dev_id, "; expected 0 or more");
  const auto type = static_cast<DeviceType>(dev_type);
  if (type == DeviceType::kPinned && GpuCount() == 0) return Context::Cpu();
  return {type, dev_id};
}

OpRequest ReadRequest(uint32_t code) {
  Require(code <= static_cast<uint32_t>(OpRequest::kAdd), "a gradient's request is ", code,
          "; expected 0 (null), 1 (write), 2 (write in place) or 3 (add)");
  return static_cast<OpRequest>(code);
}

template <class Extent>
std::vector<Shape> ReadShapes(int64_t count, const uint32_t* starts, const Extent* extents) {
  constexpr int64_t kMostAxes = 64;
  ReadList(starts, count, "the index of the shapes");
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t ndim = int64_t{starts[i + 1]} - starts[i];
    Require(ndim >= 0 && ndim <= kMostAxes, "by the index of the shapes, shape ", i, " has ", ndim,
            " axes; expected 0 to ", kMostAxes);
    const auto dims = ReadList(extents, starts[i + 1], "the data of the shapes").last(ndim);
    shapes.emplace_back(std::vector<int64_t>(dims.begin(), dims.end()));
  }
  return shapes;
}

template std::vector<Shape> ReadShapes(int64_t, const uint32_t*, const int*);
template std::vector<Shape> ReadShapes(int64_t, const uint32_t*, const uint32_t*);

TypeMap ReadTypes(const std::vector<std::string>& names, std::span<const int> codes) {
  TypeMap types;
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] != -1) types[names[i]] = DTypeFromCode(codes[i]);
  }
  return types;
}

const NDArray& ReadArray(void* handle, const char* what) {
  const NDArray& array = Unwrap<NDArray>(handle, what);
  Require(!array.is_null(), what, " is an array without a shape, which nothing has filled");
  return array;
}

std::vector<NDArray> ReadArrays(void* const* handles, int64_t count, const char* what) {
  std::vector<NDArray> arrays;
  for (void* handle : ReadList(handles, count, what)) {
    try {
      arrays.push_back(ReadArray(handle, ""));
    } catch (const Error& error) {
      Fail(what, "[", arrays.size(), "]", error.what());
    }
  }
  return arrays;
}

std::vector<NDArray> ReadOptionalArrays(void* const* handles, int64_t count, const char* what) {
  std::vector<NDArray> arrays;
  if (handles == nullptr && count >= 0) return std::vector<NDArray>(count);
  for (void* handle : ReadList(handles, count, what)) {
    arrays.push_back(handle == nullptr ? NDArray() : Unwrap<NDArray>(handle, what));
  }
  return arrays;
}

}  // namespace shoal::capi
