#include "engine/cuda/library.h"

namespace shoal::gpu {

void* OpenLibrary(const char* library) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    Fail("cannot load ", library, " (", dlerror(),
         "); install it, or add its folder to LD_LIBRARY_PATH");
  }
  return handle;
}

}  // namespace shoal::gpu
