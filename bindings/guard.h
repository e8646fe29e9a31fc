#pragma once

namespace shoal::capi {

// Keeps the exception being handled for MXGetLastError, and returns -1.
int RecordFailure(const char* function);

// The body of every C function: `return Guard([&] { ... });`.
template <class Body>
int Guard(const Body& body, const char* function = __builtin_FUNCTION()) {
  try {
    body();
    return 0;
  } catch (...) {
    return RecordFailure(function);
  }
}

}  // namespace shoal::capi
