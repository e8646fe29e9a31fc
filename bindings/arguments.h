#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/engine/ndarray.h>
#include <shoal/ops/attributes.h>
#include <shoal/ops/request.h>

// Checked readings of a C function's arguments. `what` is the argument's name, for errors.

namespace shoal::capi {

template <class T>
T& Deref(T* pointer, const char* what) {
  Require(pointer != nullptr, what, " is null");
  return *pointer;
}

// An empty list may be null.
template <class T>
std::span<T> ReadList(T* items, int64_t count, const char* what) {
  Require(count >= 0, "the length of ", what, " is ", count, "; expected 0 or more");
  Require(items != nullptr || count == 0, what, " is null, but its length is ", count);
  return {items, static_cast<size_t>(count)};
}

std::string ReadText(const char* text, const char* what);
std::vector<std::string> ReadTexts(const char* const* texts, int64_t count, const char* what);
// Of two values for one key, the later wins.
Attributes ReadSettings(int64_t count, const char* const* keys, const char* const* values);

Context ReadContext(int dev_type, int dev_id);
OpRequest ReadRequest(uint32_t code);

// Shape i is `extents` from starts[i] up to starts[i + 1]. Extent is int or uint32_t.
template <class Extent>
std::vector<Shape> ReadShapes(int64_t count, const uint32_t* starts, const Extent* extents);

// Both refuse null handles, and arrays that MXNDArrayCreateNone made and nothing has filled.
const NDArray& ReadArray(void* handle, const char* what);
std::vector<NDArray> ReadArrays(void* const* handles, int64_t count, const char* what);
// Gives null arrays for those, and for all if `handles` is null.
std::vector<NDArray> ReadOptionalArrays(void* const* handles, int64_t count, const char* what);

}  // namespace shoal::capi
