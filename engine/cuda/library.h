#pragma once

#include <dlfcn.h>

#include <shoal/engine/error.h>

namespace shoal::gpu {

// NVIDIA's libraries are loaded at their first use: a job on the CPU then needs none of them, and
// spends no time or memory on them. Both throw, naming what is missing.
void* OpenLibrary(const char* library);

inline void* FindFunction(const char* library, const char* name) {
  void* function = dlsym(OpenLibrary(library), name);
  Require(function != nullptr, library, " has no ", name, "; install a later version");
  return function;
}

}  // namespace shoal::gpu

// The function `name`, with the type that its header declares.
#define SHOAL_LIBRARY_FUNCTION(library, name)                                            \
  ([] {                                                                                  \
    static const auto loaded_function =                                                  \
        reinterpret_cast<decltype(&(name))>(::shoal::gpu::FindFunction(library, #name)); \
    return loaded_function;                                                              \
  }())
