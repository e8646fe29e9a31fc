#pragma once

#include <utility>

#include <shoal/engine/error.h>
#include <shoal/engine/ndarray.h>

// To C every handle is a void*, so each says what it holds, and one of the wrong kind is an error.

namespace shoal::capi {

// A type that handles hold declares its own: static constexpr const char* kHandleName.
template <class T>
inline constexpr const char* kHandleName = T::kHandleName;
template <>
inline constexpr const char* kHandleName<NDArray> = "NDArrayHandle";

struct HandleKind {
  const char* const* name;  // Its address tells the kind.
};

template <class T>
struct Handle : HandleKind {
  T value;
};

template <class T>
void* NewHandle(T value) {
  return static_cast<HandleKind*>(new Handle<T>{{&kHandleName<T>}, std::move(value)});
}

template <class T>
T& Unwrap(void* handle, const char* what = "handle") {
  Require(handle != nullptr, what, " is null");
  auto* kind = static_cast<HandleKind*>(handle);
  Require(kind->name == &kHandleName<T>, what, " is no ", kHandleName<T>);
  return static_cast<Handle<T>*>(kind)->value;
}

template <class T>
void ReturnHandle(T value, void** out) {
  Require(out != nullptr, "the pointer for the new ", kHandleName<T>, " is null");
  *out = NewHandle(std::move(value));
}

// Whether the library's statics may be gone, as they are for the destructors of a program's own.
bool IsExiting();

// A null handle is left alone, as by free().
template <class T>
void FreeHandle(void* handle) {
  if (handle == nullptr || IsExiting()) return;
  Unwrap<T>(handle);
  delete static_cast<Handle<T>*>(static_cast<HandleKind*>(handle));
}

}  // namespace shoal::capi
