#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <shoal/engine/error.h>
#include <shoal/engine/ndarray.h>
#include <shoal/graph/symbol.h>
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

// The caller's memory for all of `array`. `size` is what the caller says it holds, in elements.
template <class Byte>
std::span<Byte> ReadElements(Byte* data, uint64_t size, const NDArray& array) {
  Require(size == static_cast<uint64_t>(array.size()), "size is ", size,
          ", but the array has the shape ", array.shape(), " and so ", array.size(), " elements");
  return ReadList(data, array.size_bytes(), "data");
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

template <class Extent>
ShapeMap ReadNamedShapes(int64_t count, const char* const* names, const uint32_t* starts,
                         const Extent* extents) {
  const std::vector<std::string> keys = ReadTexts(names, count, "the names of the shapes");
  const std::vector<Shape> shapes = ReadShapes(count, starts, extents);
  ShapeMap named;
  for (int64_t i = 0; i < count; ++i) {
    Require(named.emplace(keys[i], shapes[i]).second, "'", keys[i], "' is given two shapes");
  }
  return named;
}

// For the first names. A code of -1 is left out.
TypeMap ReadTypes(const std::vector<std::string>& names, std::span<const int> codes);

// Both refuse null handles, and arrays that MXNDArrayCreateNone made and nothing has filled.
const NDArray& ReadArray(void* handle, const char* what);
std::vector<NDArray> ReadArrays(void* const* handles, int64_t count, const char* what);
// Gives null arrays for those, and for all if `handles` is null.
std::vector<NDArray> ReadOptionalArrays(void* const* handles, int64_t count, const char* what);

}  // namespace shoal::capi
