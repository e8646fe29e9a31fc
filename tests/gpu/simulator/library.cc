#include "engine/cuda/library.h"

namespace shoal::gpu {

// The program exports the simulated libraries' functions itself.
void* OpenLibrary(const char* /*library*/) { return dlopen(nullptr, RTLD_NOW); }

}  // namespace shoal::gpu
